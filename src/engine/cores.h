/* How many threads suit this machine. */
#ifndef BOUGH_ENGINE_CORES_H
#define BOUGH_ENGINE_CORES_H

/* The physical cores that this process may run on, within its cgroup's CPU quota; at least 1.
 * The engine's threads spin while they wait, so one too many costs more than one too few. */
int cores_available(void);

#endif
