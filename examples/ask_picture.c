/* Asks several questions about one picture. The picture is encoded once and read once; each
 * question is a fork, and all are answered together.
 *
 *     build/examples/ask_picture HuggingFaceTB/SmolVLM-256M-Instruct examples/shapes.png \
 *         "What color is the circle?" "How many shapes are there?" */
#include <bough.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* For SmolVLM that edge is one tile. Small print wants 1,024, which is up to five. */
enum { MAX_EDGE = 512, MAX_QUESTIONS = 64, MAX_TOKENS = 32 };

struct question {
    bough_segment *stream; /* the whole chat, of which only the last segment is its own */
    size_t n_segments;
    bough_branch branch;
    bough_text_cursor answer;
};

static _Noreturn void fail(const char *what, const char *why)
{
    fprintf(stderr, "ask_picture: %s%s\n", what, why);
    exit(2);
}

static void check(bough_status status)
{
    if (status != BOUGH_OK) fail("", bough_last_error());
}

static double now_ms(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* One byte more than the limit is enough for the library to refuse the file. */
static void *read_file(const char *path, size_t *n_bytes)
{
    FILE *file = fopen(path, "rb");
    void *bytes = malloc(BOUGH_MAX_IMAGE_BYTES + 1);
    if (!file || !bytes) fail("cannot read ", path);
    *n_bytes = fread(bytes, 1, BOUGH_MAX_IMAGE_BYTES + 1, file);
    fclose(file);
    return bytes;
}

static bough_image *encode(bough_model *model, const char *name, const char *picture_path)
{
    size_t n_bytes;
    void *file = read_file(picture_path, &n_bytes);
    char *path;
    check(bough_pull_projector(name, NULL, &path));
    if (!path) fail(name, " has no projector, so it cannot read pictures");

    bough_projector *projector;
    bough_projector_options options;
    bough_projector_options_init(&options, sizeof options);
    options.max_edge = MAX_EDGE;
    check(bough_projector_load(model, path, &options, &projector));

    bough_image *image;
    double start_ms = now_ms();
    check(bough_image_encode(projector, file, n_bytes, &image));
    fprintf(stderr, "encoded in %.0f ms\n", now_ms() - start_ms);

    bough_projector_free(projector); /* the image does not need it */
    bough_free(path);
    free(file);
    return image;
}

static struct question lay_out(const bough_model *model, const bough_image_info *picture,
                               const char *text)
{
    const bough_message message = {"user", text, strlen(text)};
    const bough_attachment attachment = {0, picture->segments, picture->n_segments};
    bough_chat_options options;
    bough_chat_options_init(&options, sizeof options);
    options.attachments = &attachment;
    options.n_attachments = 1;
    struct question question = {0};
    check(bough_chat_lay_out(model, &message, 1, &options, &question.stream, &question.n_segments));
    return question;
}

static const bough_segment *own_part(const struct question *question)
{
    return &question->stream[question->n_segments - 1];
}

static bough_tree *make_tree(bough_model *model, const bough_image_info *picture,
                             const struct question *questions, size_t n)
{
    size_t n_cells = questions[0].stream[0].n + picture->n_cells;
    for (size_t i = 0; i < n; i++) n_cells += own_part(&questions[i])->n + MAX_TOKENS;

    bough_tree *tree;
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = (int32_t)n_cells;
    options.n_sequences = 1 + (int32_t)n;
    if (picture->n_microbatch > 512)
        options.n_batch = options.n_microbatch = (int32_t)picture->n_microbatch;
    check(bough_tree_create(model, &options, &tree));
    return tree;
}

/* The root reads up to the picture's end. Its forks read their questions in one pass. */
static void read_questions(bough_tree *tree, struct question *questions, size_t n)
{
    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    bough_branch root;
    bough_placed shared;
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_set_sampling(tree, root, &greedy));
    check(bough_branch_place(tree, root, questions[0].stream, questions[0].n_segments - 1,
                             BOUGH_DECODE_NO_LOGITS, &shared, sizeof shared));

    bough_run runs[MAX_QUESTIONS];
    for (size_t i = 0; i < n; i++) {
        const bough_segment *own = own_part(&questions[i]);
        check(bough_branch_fork(tree, root, 0, &questions[i].branch));
        runs[i] = (bough_run){questions[i].branch, own->tokens, .n_tokens = own->n};
        questions[i].answer.token = shared.n_cells + own->n;
    }
    check(bough_tree_decode(tree, runs, n));
}

static void answer(const bough_model *model, bough_tree *tree, const struct question *questions,
                   size_t n)
{
    bough_branch running[MAX_QUESTIONS];
    for (size_t i = 0; i < n; i++) running[i] = questions[i].branch;
    for (int step = 0; step < MAX_TOKENS; step++) {
        bough_token tokens[MAX_QUESTIONS];
        check(bough_tree_generate(tree, running, n, tokens));
        for (size_t i = 0; i < n; i++)
            if (bough_token_is_end(model, tokens[i])) running[i] = 0;
    }
}

int main(int argc, char **argv)
{
    if (argc < 4 || argc - 3 > MAX_QUESTIONS) {
        fprintf(stderr, "usage: ask_picture MODEL PICTURE QUESTION... (up to %d)\n", MAX_QUESTIONS);
        return 2;
    }
    char *path, **texts = argv + 3;
    bough_model *model;
    check(bough_pull(argv[1], NULL, &path));
    check(bough_model_load(path, NULL, &model));

    bough_image *image = encode(model, argv[1], argv[2]);
    bough_image_info picture;
    check(bough_image_get_info(image, &picture, sizeof picture));

    struct question questions[MAX_QUESTIONS];
    size_t n = (size_t)argc - 3;
    for (size_t i = 0; i < n; i++) questions[i] = lay_out(model, &picture, texts[i]);
    bough_tree *tree = make_tree(model, &picture, questions, n);
    read_questions(tree, questions, n);
    answer(model, tree, questions, n);

    for (size_t i = 0; i < n; i++) {
        const char *text;
        size_t n_bytes;
        check(bough_branch_get_text(tree, questions[i].branch, &questions[i].answer,
                                    BOUGH_TEXT_FINAL, &text, &n_bytes));
        printf("%s\t%s\n", texts[i], text + strspn(text, " "));
        bough_free(questions[i].stream);
    }
    bough_tree_free(tree);
    bough_image_free(image);
    bough_model_free(model);
    bough_free(path);
    return 0;
}
