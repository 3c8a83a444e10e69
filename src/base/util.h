/* Small arithmetic. The arguments are evaluated more than once. */
#ifndef BOUGH_BASE_UTIL_H
#define BOUGH_BASE_UTIL_H

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define DIV_UP(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (DIV_UP(a, b) * (b))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#endif
