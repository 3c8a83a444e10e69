/* `bough explore`: its flags, and the loop that reads commands. */
#include "explore.h"

#include "commands.h"
#include "console.h"
#include "program.h"
#include "sampling_flags.h"
#include "screen.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CELLS = 4096, DEFAULT_MAX_TOKENS = 128 };

#define FIELD(name) .offset = offsetof(struct session, name)

static const struct flag explore_flags[] = {
    {0, "system", "TEXT", "a system message, before the first 'say'", FLAG_TEXT, FIELD(system)},
    {0, "max-tokens", "N", "the most that 'generate' adds without a number (128)", FLAG_INT,
     FIELD(max_tokens), 1, BOUGH_MAX_CELLS},
    {'q', "quiet", NULL, "do not draw the tree after each move", FLAG_SWITCH, FIELD(quiet)},
    {0},
};

static const struct flag explore_seed_flags[] = {
    {0, "seed", "N", "the same seed repeats a session (a fresh one)", FLAG_SEED, FIELD(seed)},
    {0},
};

static const struct own_default engine_defaults[] = {
    {"cells", "4096 beyond FILE's"}, {"sequences", "32"}, {0}};

/* ---- Commands ---------------------------------------------------------------------------- */

static int print_tree(struct session *session, char *nothing)
{
    (void)nothing;
    return explore_draw(session, true);
}

static int print_help(struct session *session, char *nothing);

enum { MOVES = 1, TAKES_TEXT = 2 };

/* An abbreviation stands for the first that starts with it, so those that destroy come late. */
static const struct command {
    const char *name;
    const char *argument; /* in brackets if it may be left out */
    int (*run)(struct session *session, char *argument);
    unsigned traits;
    const char *help;
} commands[] = {
    {"say", "TEXT", explore_say, MOVES | TAKES_TEXT, "add your turn in a chat"},
    {"type", "TEXT", explore_type, MOVES | TAKES_TEXT, "add text as it is"},
    {"generate", "[N|UNIT]", explore_generate, MOVES,
     "add N tokens, or a line, sentence or paragraph, to each leaf"},
    {"next", "[N]", explore_next, 0, "list the N likeliest next tokens (10)"},
    {"pick", "[N...]", explore_pick, MOVES, "take the Nth of those (1); several get a branch each"},
    {"fork", "[N]", explore_fork, MOVES,
     "start N branches here (1); 'generate' grows them together"},
    {"rewind", "[N]", explore_rewind, MOVES, "start a branch N tokens back (1); the old one stays"},
    {"switch", "BRANCH", explore_switch, MOVES, "go to a branch; its number alone does the same"},
    {"prune", "[BRANCH]", explore_prune, MOVES, "remove a branch and all below it (this one)"},
    {"new", "", explore_new, MOVES, "start another root"},
    {"show", "[BRANCH]", explore_show, 0, "print all of a branch's text, from the root (this one)"},
    {"tree", "", print_tree, 0, "draw the whole tree"},
    {"save", "FILE", explore_save, 0, "write the tree to a snapshot"},
    {"load", "FILE", explore_load, MOVES, "add a snapshot's tree beside this one"},
    {"help", "", print_help, 0, "show this list"},
    {"quit", "", NULL, 0, "leave; so does Ctrl-D"},
};

static int print_help(struct session *session, char *nothing)
{
    (void)session, (void)nothing;
    const struct screen screen = screen_of(stdout);
    for (const struct command *at = commands; at < commands + LENGTH_OF(commands); at++)
        printf("%s%s%s %-*s%s\n", screen.bold, at->name, screen.plain, 18 - (int)strlen(at->name),
               at->argument, at->help);
    puts("\nIn the tree, * marks where you are. The first letters of a command will do.\n"
         "TEXT may be a JSON string, for spaces and line breaks: type \" and\\n\"\n"
         "Ctrl-C stops the model, and keeps what it wrote.");
    return EXIT_OK;
}

static const char *command_name(size_t index)
{
    return index < LENGTH_OF(commands) ? commands[index].name : NULL;
}

static const struct command *find_command(const char *word)
{
    if (strcmp(word, "?") == 0) word = "help";
    if (strcmp(word, "exit") == 0) word = "quit";
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        if (strncasecmp(word, commands[i].name, strlen(word)) == 0) return &commands[i];
    return NULL;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    char *end = strchr(text, '\0');
    while (end > text && isblank((unsigned char)end[-1])) *--end = '\0';
    return text;
}

/* Gives no command for a blank line or a comment. A text keeps the blanks at its start. */
static int parse(char *line, const struct command **command, char **argument)
{
    line = trim(line);
    if (*line == '\0' || *line == '#') return EXIT_OK;
    if (isdigit((unsigned char)*line)) {
        *command = find_command("switch");
        *argument = line;
        return EXIT_OK;
    }
    char *rest = line + strcspn(line, " \t");
    if (*rest) *rest++ = '\0';
    const struct command *found = find_command(line);
    if (!found) return fail("'%.40s' is no command; try 'say TEXT', 'type TEXT' or 'help'", line);
    *argument = found->traits & TAKES_TEXT ? rest : trim(rest);
    if (**argument && !*found->argument) return fail("%s takes nothing after it", found->name);
    if (!**argument && isupper((unsigned char)*found->argument))
        return fail("%s needs more: %s %s", found->name, found->name, found->argument);
    *command = found;
    return EXIT_OK;
}

static int perform(struct session *session, const struct command *command, char *argument)
{
    bough_branch before = session->current;
    size_t n_before = session->n_branches;
    session->keeps_new = false;
    int code = command->run(session, argument);
    if (code != EXIT_OK && !session->keeps_new) {
        while (session->n_branches > n_before)
            session_remove(session, session->branches[session->n_branches - 1].branch);
        session->current = before;
    }
    if (code == EXIT_INTERRUPTED) {
        if (screen_of(stderr).is_terminal) fputc('\r', stderr); /* over the echo of ^C */
        notice("interrupted");
    }
    bool moved = command->traits & MOVES && (code == EXIT_OK || session->keeps_new);
    if (moved && !session->quiet) TRY(explore_draw(session, false));
    return code;
}

/* ---- The session ------------------------------------------------------------------------- */

/* A script goes on after a mistake, so that a `save` at its end is not lost. */
static int converse(struct session *session, struct console *console)
{
    int worst = EXIT_OK;
    while (stdout_flush()) {
        snprintf(console->prompt, sizeof console->prompt, "%zu> ",
                 session_number(session, session->current));
        char *line, *argument = NULL;
        const struct command *command = NULL;
        interrupt_defer(console->editor != NULL);
        int code = console_next(console, &line);
        interrupt_clear();
        interrupt_defer(true);
        if (!line) return code == EXIT_OK ? worst : code;
        if (code == EXIT_OK) code = parse(line, &command, &argument);
        if (command && !command->run) break;
        if (command) code = perform(session, command, argument);
        if (console->editor) continue;
        if (interrupted(NULL)) return EXIT_INTERRUPTED;
        if (code != EXIT_OK) worst = code;
    }
    return worst;
}

/* A snapshot's cells, map and biases need a tree like the one that it came from. */
static int fit_options(struct session *session, const bough_snapshot *snapshot)
{
    bough_tree_options *options = &session->options;
    options->should_abort = interrupted;
    bough_snapshot_info info = {0};
    if (snapshot) TRY_EXIT(bough_snapshot_get_info(snapshot, &info, sizeof info));
    if (!flag_given(&session->given, &options->cache_type)) options->cache_type = info.cache_type;
    if (!options->n_cells)
        options->n_cells = (int32_t)least(info.max_branch_tokens + DEFAULT_CELLS, BOUGH_MAX_CELLS);
    options->max_bias_entries = info.max_bias_entries;
    options->vocab_map = info.vocab_map;
    options->n_kept = info.n_kept;
    return EXIT_OK;
}

/* The library has the source of fresh seeds. */
static int choose_seed(struct session *session)
{
    bough_branch root;
    bough_sampling sampling;
    TRY_EXIT(bough_branch_create(session->tree, NULL, &root));
    TRY_EXIT(bough_branch_get_sampling(session->tree, root, &sampling, sizeof sampling));
    session->seed.value = sampling.seed;
    return exit_code(bough_branch_prune(session->tree, root));
}

static int start(struct session *session, const bough_snapshot *snapshot)
{
    TRY(fit_options(session, snapshot));
    TRY(model_open(&session->choice, &session->model));
    TRY_EXIT(bough_tree_create(session->model, &session->options, &session->tree));
    if (!session->seed.given) TRY(choose_seed(session));
    TRY(session_add(session, 0, &session->current));
    if (!snapshot) return EXIT_OK;
    TRY(explore_add_snapshot(session, snapshot));
    return session->quiet ? EXIT_OK : explore_draw(session, false);
}

static int explore(struct session *session, const char *path)
{
    bough_snapshot *snapshot = NULL;
    struct console console = {0};
    int code = model_require(&session->choice);
    if (code == EXIT_OK) code = chat_read(&session->chat);
    if (code == EXIT_OK && path) code = exit_code(bough_snapshot_open(path, &snapshot));
    if (code == EXIT_OK) code = start(session, snapshot);
    bough_snapshot_free(snapshot);
    if (code == EXIT_OK) code = console_open(&console, command_name);
    if (code == EXIT_OK && console.editor && stdout_flush())
        fprintf(stderr, "%s'help' lists commands.\n",
                path ? "" : "Start with 'say TEXT' or 'type TEXT', then 'generate'. ");
    if (code == EXIT_OK) code = converse(session, &console);
    console_close(&console);
    return code;
}

int command_explore(int argc, char **argv)
{
    static struct session session; /* too large for a stack */
    session.choice = model_choice_default();
    session.max_tokens = DEFAULT_MAX_TOKENS;
    bough_tree_options_init(&session.options, sizeof session.options);
    bough_sampling_init(&session.sampling, sizeof session.sampling);
    const struct flag_group groups[] = {
        {"Flags", model_flags, &session.choice},   {NULL, explore_flags, &session},
        {NULL, chat_flags, &session.chat},         {"Sampling", explore_seed_flags, &session},
        {NULL, sampling_flags, &session.sampling}, {"Engine", tree_flags, &session.options},
        {NULL, gpu_flags, &session.choice}};
    const struct usage usage = {
        "explore",
        "-m MODEL [FILE]",
        "Grows a tree by hand: type, generate, list the likeliest tokens, pick, fork,\n"
        "rewind and prune. Commands come from the terminal, or one a line from stdin;\n"
        "'help' lists them. FILE is a snapshot to start from.",
        groups,
        LENGTH_OF(groups),
        .max_operands = 1,
        .given = &session.given,
        .defaults = engine_defaults,
    };
    const char *path = argv[flags_parse(&usage, argc, argv)];
    int code = explore(&session, path);
    chat_release(&session.chat);
    bough_template_free(session.chat_template);
    bough_tree_free(session.tree);
    bough_model_free(session.model);
    return code;
}
