/* A model small enough to enumerate: a tiny one that can say only a, b, c and the end token. Every
 * reply's probability comes from stock llama.cpp. */
#ifndef BOUGH_TESTS_TOY_H
#define BOUGH_TESTS_TOY_H

#include "tree/rig.h"

enum { TOY_PROMPT = 5, TOY_LENGTH = 4, N_TOY_REPLIES = 1 + 3 + 9 + 27 + 81 };

/* All that max_tokens of TOY_LENGTH allows. The longest have no end token. */
extern struct toy_reply {
    char text[TOY_LENGTH + 1];
    double logprob, text_logprob; /* with and without the end token */
    int n_tokens;                 /* with it */
} toy_replies[N_TOY_REPLIES];

/* Opens the rig, fills toy_replies, and returns the prompt, which samples with no filter. */
bough_branch toy_open(enum tiny_kind kind, int32_t n_sequences);

const struct toy_reply *toy_reply(const char *text);

/* A tracker with the stop string, if any, whose units end after each `unit`, if that is not 0. */
void toy_track(bough_branch branch, const char *stop, char unit);

bough_search_options toy_options(bough_search_method method, int32_t width);

/* The last search, which search_from() frees. */
extern struct found {
    bough_search *search;
    bough_search_info info;
    const bough_candidate *const *candidates;
    size_t n;
} found;

/* Runs a search, and checks that it leaves the branch and the tree as they were. */
bough_status search_from(bough_branch branch, const bough_search_options *options);

/* Reads `found` from its search. */
void read_found(void);

/* The candidate with this text, or NULL. */
const bough_candidate *found_text(const char *text);

int toy_teardown(void **state);
#undef RUN
#define RUN(tests) (cmocka_run_group_tests(tests, NULL, toy_teardown))

#endif
