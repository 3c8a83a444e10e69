#include "engine/cores.h"

#include "base/util.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int cpus_online(void)
{
    return (int)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

#ifdef __linux__

/* The first two numbers in a file; each is -1 if it is not there. */
static void read_numbers(const char *path, long numbers[2])
{
    char line[64] = "", *at = line;
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file)) line[0] = '\0';
        fclose(file);
    }
    for (int i = 0; i < 2; i++) {
        char *start = at;
        numbers[i] = strtol(start, &at, 10);
        if (at == start) numbers[i] = -1;
    }
}

/* A core goes by the first of its hardware threads. */
static long core_of(int cpu)
{
    char path[96];
    long siblings[2];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
    read_numbers(path, siblings);
    return siblings[0] >= 0 && siblings[0] < CPU_SETSIZE ? siblings[0] : cpu;
}

static int cores_allowed(void)
{
    cpu_set_t cpus, cores;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return cpus_online();
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus)) CPU_SET(core_of(cpu), &cores);
    return CPU_COUNT(&cores);
}

int cores_available(void)
{
    long n_cores = cores_allowed();
    long limit[2]; /* "quota period" in microseconds, or "max period" */
    read_numbers("/sys/fs/cgroup/cpu.max", limit);
    if (limit[0] > 0 && limit[1] > 0) n_cores = MIN(n_cores, limit[0] / limit[1]);
    return (int)MAX(n_cores, 1);
}

#else

int cores_available(void)
{
    return cpus_online();
}

#endif
