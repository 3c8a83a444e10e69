/* Prints the tiers that this CPU is offered. The kernels' tests pass with any list, however short.
 */
#include "kernels/kernels.h"

#include <stdio.h>

int main(void)
{
    for (size_t i = 0; kernels_tier(i); i++) printf("%s%s", i ? " " : "", kernels_tier(i)->name);
    return puts("") < 0;
}
