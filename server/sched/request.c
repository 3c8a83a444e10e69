#include "sched/scheduler.h"

void task_request_init(struct task_request *request)
{
    *request = (struct task_request){.n_choices = 1, .max_tokens = TASK_NO_LIMIT};
    bough_sampling_init(&request->sampling, sizeof request->sampling);
}
