#include "commands.h"
#include "program.h"

#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "generate branches from a prompt, and pick one"},
    {"search", command_search, "look for a good reply: best, vote, beam, mcts or smc"},
    {"score", command_score, "rank given continuations of a prompt by likelihood"},
    {"explore", command_explore, "grow, rewind and prune a tree by hand"},
    {"serve", command_serve, "answer OpenAI's API over HTTP"},
    {"inspect", command_inspect, "draw a saved tree"},
    {"embed", command_embed, "print a vector for each line of text"},
    {"rerank", command_rerank, "order lines by how well they answer a query"},
    {"tokenize", command_tokenize, "print a text's token ids"},
    {"grammar", command_grammar, "check a text against a schema, a grammar or a regex"},
    {"vocab", command_vocab, "make a reduced vocabulary from a corpus"},
    {"pull", command_pull, "download or import a model, and print its path"},
    {"bench", command_bench, "time steps, the sampler, grammars or large trees"},
    {0},
};

static void print_help(FILE *stream)
{
    fputs("Usage: bough COMMAND [flags]\n\n"
          "Branching LLM inference: read a prompt once, and decode many branches together.\n\n"
          "Commands:\n",
          stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-11s%s\n", command->name, command->summary);
    fputs("\n"
          "  --help     show this help; 'bough COMMAND --help' shows a command's flags\n"
          "  --version  show the version\n",
          stream);
}

static int dispatch(int argc, char **argv)
{
    if (argc == 0) {
        print_help(stderr);
        return EXIT_BAD_INPUT;
    }
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(argv[0], command->name) == 0) return command->run(argc, argv);

    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0)
        print_help(stdout);
    else if (strcmp(argv[0], "--version") == 0)
        printf("bough %s\n", bough_version());
    else
        return fail("unknown %s '%s'; see 'bough --help'", argv[0][0] == '-' ? "flag" : "command",
                    argv[0]);
    return EXIT_OK;
}

int main(int argc, char **argv)
{
    program_start();
    return program_finish(dispatch(argc - 1, argv + 1));
}
