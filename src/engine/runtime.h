/* llama.cpp's process-wide state: its back ends and its log. */
#ifndef BOUGH_ENGINE_RUNTIME_H
#define BOUGH_ENGINE_RUNTIME_H

/* Sets llama.cpp up, once, and forgets this thread's engine_error(). Call it before any call into
 * llama.cpp or ggml that may log or fail. */
void engine_begin(void);

/* llama.cpp reports causes through its log alone. This is the first error that it logged on this
 * thread since engine_begin(), or "no cause given". */
const char *engine_error(void);

/* The same without the name of the function that logged it. */
const char *engine_cause(void);

#endif
