/* Checks the files that a job is to write, before its work. */
#ifndef BOUGH_CLI_FILES_H
#define BOUGH_CLI_FILES_H

#include "job.h"

/* Refuses a --save, --tree or --output that would fail once the work is done, or destroy one of the
 * job's other files. Returns an exit code. */
int files_check(const struct job *job);

#endif
