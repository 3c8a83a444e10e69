/* --input FILE: a job for each of its lines. */
#ifndef BOUGH_CLI_LINES_H
#define BOUGH_CLI_LINES_H

#include "job.h"

/* Runs a settled job. Returns an exit code: the highest of the lines', unless it was cut short. */
int lines_run(struct job *job);

#endif
