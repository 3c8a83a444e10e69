/* The commands. Each gets its own name as argv[0], and returns the exit code. */
#ifndef BOUGH_CLI_COMMANDS_H
#define BOUGH_CLI_COMMANDS_H

int command_run(int argc, char **argv);
int command_search(int argc, char **argv);
int command_score(int argc, char **argv);
int command_explore(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_tokenize(int argc, char **argv);
int command_grammar(int argc, char **argv);
int command_vocab(int argc, char **argv);
int command_embed(int argc, char **argv);
int command_rerank(int argc, char **argv);
int command_pull(int argc, char **argv);
int command_bench(int argc, char **argv);
int command_bench_grammar(int argc, char **argv);
int command_bench_constrained(int argc, char **argv);
int command_bench_tree(int argc, char **argv);

#endif
