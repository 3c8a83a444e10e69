#include "support/shortage.h"

#include "base/alloc.h"
#include "support/heap.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_NOTES = 1 << 14, MAX_CALLS = 1 << 12, MAX_STACKS = 1 << 13 };
enum { MAX_REPORTS = 16, REPORT_BYTES = 400 };

static struct {
    uint64_t (*witness)(void);
    double notes[MAX_NOTES];
    uint64_t before[MAX_CALLS];
    size_t n_notes;
    bool by_stack;
    struct {
        uint64_t hash;
        long first; /* allocation */
    } stacks[MAX_STACKS];
    long n_stacks;
    char reports[MAX_REPORTS][REPORT_BYTES];
    size_t n_reports;
} sweep;

static struct run {
    long failing; /* the number of the allocation, or -1 in the first run */
    bool lasting;
    long n_asked;
    size_t n_calls, n_notes;
    bool is_atomic, struck_now, strayed;
    const char *refused; /* whose allocation it was */
    const char *call;    /* and under which call */
} run;

/* Carries on, so that one run of the test shows each different fault. */
static PRINTF_LIKE(1) void report(const char *format, ...)
{
    if (sweep.n_reports == MAX_REPORTS) return;
    char *text = sweep.reports[sweep.n_reports];
    int n_bytes =
        snprintf(text, REPORT_BYTES, "%s got no memory under %.100s: ", run.refused, run.call);
    va_list args;
    va_start(args, format);
    vsnprintf(text + n_bytes, REPORT_BYTES - (size_t)n_bytes, format, args);
    va_end(args);
    for (size_t i = 0; i < sweep.n_reports; i++)
        if (strncmp(sweep.reports[i], text, (size_t)n_bytes + 24) == 0) return;
    fprintf(stderr, "%s (allocation %ld%s)\n", text, run.failing, run.lasting ? " and on" : "");
    heap_print_refusal();
    sweep.n_reports++;
}

static void note_stack(void)
{
    uint64_t hash = heap_hash_stack();
    for (long i = 0; i < sweep.n_stacks; i++)
        if (sweep.stacks[i].hash == hash) return;
    if (sweep.n_stacks == MAX_STACKS) return;
    sweep.stacks[sweep.n_stacks].hash = hash;
    sweep.stacks[sweep.n_stacks++].first = run.n_asked;
}

static bool grant(const char *library)
{
    if (run.failing < 0 && sweep.by_stack) note_stack();
    if (run.struck_now) return !run.lasting;
    if (run.n_asked++ != run.failing) return true;
    run.struck_now = true;
    run.refused = library;
    return false;
}

void shortage_begin(bool is_atomic)
{
    CHECK(run.n_calls < MAX_CALLS, "too many calls");
    run.is_atomic = is_atomic && sweep.witness;
    if (run.is_atomic && run.failing < 0) sweep.before[run.n_calls] = sweep.witness();
    error_set("no message");
    heap_ration(grant);
}

bool shortage_end(bough_status status, const char *call)
{
    heap_ration(NULL);
    size_t index = run.n_calls++;
    if (!run.struck_now) {
        CHECK(status == BOUGH_OK, "%s: %s", call, bough_last_error());
        return false;
    }
    run.struck_now = false;
    run.call = call;
    if (status == BOUGH_OK) return false;
    if (status != BOUGH_ENOMEM || !strstr(bough_last_error(), "memory"))
        report("%s \"%s\"", bough_status_name(status), bough_last_error());
    if (run.is_atomic && sweep.witness() != sweep.before[index]) report("something has changed");
    return true;
}

void note_number(double number, double tolerance, int line)
{
    CHECK(run.n_notes < MAX_NOTES, "too many notes");
    double *first = &sweep.notes[run.n_notes++];
    if (run.failing < 0) *first = number;
    if (number == *first || fabs(number - *first) <= tolerance || run.strayed) return;
    if (isnan(number) && isnan(*first)) return;
    run.strayed = true;
    report("the result of line %d is %g, and not %g", line, number, *first);
}

uint64_t hash_bytes(const void *bytes, size_t n_bytes)
{
    return XXH3_64bits(bytes, n_bytes);
}

/* Returns how many blocks it leaves. */
static long run_once(void (*work)(void), long failing, bool lasting)
{
    run = (struct run){failing, lasting, .refused = "nobody", .call = "any call"};
    long n_before = heap_count_blocks();
    work();
    if (failing < 0) sweep.n_notes = run.n_notes;
    if (run.n_notes != sweep.n_notes && !run.strayed) report("it has other results");
    return heap_count_blocks() - n_before;
}

static void fail_in_turn(void (*work)(void), uint64_t (*witness)(void), bool by_stack)
{
    sweep.witness = NULL;
    sweep.by_stack = false;
    run_once(work, -1, false); /* for what the libraries set up once */
    heap_find_libraries();

    sweep.witness = witness;
    sweep.by_stack = by_stack;
    sweep.n_reports = sweep.n_stacks = 0;
    run_once(work, -1, false);
    CHECK(sweep.n_stacks < MAX_STACKS, "too many call stacks");
    /* The witness fills caches, so the end is known only from a run that refuses nothing. */
    long i = 0;
    for (; by_stack ? i < sweep.n_stacks : i <= run.n_asked; i++) {
        long failing = by_stack ? sweep.stacks[i].first : i;
        for (int lasting = 0; lasting < 2; lasting++) {
            /* What a library sets up when a path is first taken is not left a second time. */
            long n_left = run_once(work, failing, lasting);
            if (n_left > 0) n_left = run_once(work, failing, lasting);
            if (n_left > 0) report("%ld blocks are left", n_left);
        }
    }
    sweep.witness = NULL;
    run = (struct run){.failing = -1}; /* a set-up may use the guards too */
    printf("%ld turns\n", i);
    CHECK(i > 1, "the work allocates nothing");
    CHECK(sweep.n_reports == 0, "%zu kinds of fault", sweep.n_reports);
}

void fail_each_allocation(void (*work)(void), uint64_t (*witness)(void))
{
    fail_in_turn(work, witness, false);
}

void fail_each_call_stack(void (*work)(void))
{
    fail_in_turn(work, NULL, true);
}
