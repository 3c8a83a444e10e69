/* Answer a question from a folder of text files: embed their paragraphs to find the nearest few,
 * rerank those, and give the best one to a generative model.
 *
 *     build/examples/ask_folder examples/notes "Where is the key to the shed?" */
#include <bough.h>

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMBEDDER "sentence-transformers/all-MiniLM-L6-v2"
#define RERANKER "cross-encoder/ms-marco-MiniLM-L6-v2"
#define GENERATOR "HuggingFaceTB/SmolLM2-135M-Instruct"

enum { N_NEAREST = 4, MAX_TOKENS = 48 };

struct passage {
    const char *path;
    char *text;
    float score;
};

static struct passage *passages;
static size_t n_passages;

static void require(bool condition, const char *problem, const char *detail)
{
    if (condition) return;
    fprintf(stderr, "ask_folder: %s%s\n", problem, detail);
    exit(2);
}

static void check(bough_status status)
{
    require(status == BOUGH_OK, bough_last_error(), "");
}

static void *allocated(void *memory)
{
    require(memory, "out of memory", "");
    return memory;
}

/* A blank line ends a passage, and the lines of one are joined with spaces. */
static void read_passages(const char *path)
{
    FILE *file = fopen(path, "r");
    require(file, "cannot read ", path);
    char *line = NULL;
    size_t capacity = 0, n_bytes = 0;
    while (getline(&line, &capacity, file) > 0) {
        const char *start = line + (strncmp(line, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
        start += strspn(start, " \t");
        size_t length = strcspn(start, "\r\n");
        if (length == 0) {
            n_bytes = 0;
            continue;
        }
        if (n_bytes == 0) {
            passages = allocated(realloc(passages, (n_passages + 1) * sizeof *passages));
            passages[n_passages++] = (struct passage){.path = path};
        }
        struct passage *last = &passages[n_passages - 1];
        last->text = allocated(realloc(last->text, n_bytes + length + 2));
        n_bytes += (size_t)snprintf(last->text + n_bytes, length + 2, "%s%.*s", n_bytes ? " " : "",
                                    (int)length, start);
    }
    free(line);
    fclose(file);
}

static bough_model *load(const char *name)
{
    char *path;
    bough_model *model;
    check(bough_pull(name, NULL, &path));
    check(bough_model_load(path, NULL, &model));
    bough_free(path);
    return model;
}

static bough_encoder *load_encoder(const char *name)
{
    bough_model *model = load(name);
    bough_encoder *encoder;
    check(bough_encoder_create(model, NULL, &encoder));
    bough_model_free(model); /* the encoder keeps it alive */
    return encoder;
}

/* The first `n` passages, and then the question. */
static bough_input *list_inputs(size_t n, const char *question)
{
    bough_input *inputs = allocated(calloc(n + 1, sizeof *inputs));
    for (size_t i = 0; i <= n; i++) {
        inputs[i].text = i < n ? passages[i].text : question;
        inputs[i].n = strlen(inputs[i].text);
    }
    return inputs;
}

static int best_first(const void *left, const void *right)
{
    const struct passage *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

/* The vectors have unit length, so a dot product is a cosine. */
static void retrieve(const char *question)
{
    bough_encoder *encoder = load_encoder(EMBEDDER);
    bough_encoder_info info;
    check(bough_encoder_get_info(encoder, &info, sizeof info));
    size_t width = (size_t)info.width;
    float *vectors = allocated(calloc(n_passages + 1, width * sizeof *vectors));
    bough_input *inputs = list_inputs(n_passages, question);
    check(bough_encoder_embed(encoder, inputs, n_passages + 1, BOUGH_ENCODE_TRUNCATE, vectors, NULL,
                              0));
    for (size_t i = 0; i < n_passages; i++)
        for (size_t j = 0; j < width; j++)
            passages[i].score += vectors[i * width + j] * vectors[n_passages * width + j];
    qsort(passages, n_passages, sizeof *passages, best_first);
    free(inputs);
    free(vectors);
    bough_encoder_free(encoder);
}

/* A cross-encoder reads the question and a passage together: slower, and more exact. */
static void rerank(const char *question)
{
    bough_encoder *encoder = load_encoder(RERANKER);
    size_t n = n_passages < N_NEAREST ? n_passages : N_NEAREST;
    bough_input *inputs = list_inputs(n, question);
    float scores[N_NEAREST];
    check(bough_encoder_rerank(encoder, &inputs[n], inputs, n, BOUGH_ENCODE_TRUNCATE, scores, NULL,
                               0));
    for (size_t i = 0; i < n; i++) passages[i].score = scores[i];
    qsort(passages, n, sizeof *passages, best_first);
    free(inputs);
    bough_encoder_free(encoder);
}

static void answer(const char *question, const char *passage)
{
    bough_model *model = load(GENERATOR);
    size_t capacity = strlen(passage) + strlen(question) + 3;
    char *content = allocated(malloc(capacity));
    snprintf(content, capacity, "%s\n\n%s", passage, question);
    bough_token *prompt;
    size_t n_prompt;
    check(bough_tokenize_chat(model, &(bough_message){"user", content, capacity - 1}, 1, &prompt,
                              &n_prompt));

    bough_tree *tree;
    bough_tree_options options;
    bough_tree_options_init(&options, sizeof options);
    options.n_cells = (int32_t)n_prompt + MAX_TOKENS;
    options.n_sequences = 1;
    check(bough_tree_create(model, &options, &tree));

    bough_branch root;
    bough_sampling greedy;
    bough_sampling_init(&greedy, sizeof greedy);
    greedy.temperature = 0;
    check(bough_branch_create(tree, NULL, &root));
    check(bough_branch_set_sampling(tree, root, &greedy));
    check(bough_branch_prefill(tree, root, prompt, n_prompt, 0));
    bough_token token = BOUGH_NO_TOKEN;
    for (int step = 0; step < MAX_TOKENS && !bough_token_is_end(model, token); step++)
        check(bough_tree_generate(tree, &root, 1, &token));

    const char *text;
    size_t n_bytes;
    bough_text_cursor after_prompt = {.token = n_prompt};
    check(bough_branch_get_text(tree, root, &after_prompt, BOUGH_TEXT_FINAL, &text, &n_bytes));
    printf("%s\n", text);
    bough_tree_free(tree);
    bough_model_free(model);
    bough_free(prompt);
    free(content);
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage: ask_folder FOLDER QUESTION", "");
    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/*.txt", argv[1]);
    glob_t files = {0};
    if (glob(pattern, 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++) read_passages(files.gl_pathv[i]);
    require(n_passages > 0, "there is no text in ", pattern);

    retrieve(argv[2]);
    rerank(argv[2]);
    printf("From %s (score %.1f):\n", passages[0].path, (double)passages[0].score);
    answer(argv[2], passages[0].text);

    for (size_t i = 0; i < n_passages; i++) free(passages[i].text);
    free(passages);
    globfree(&files);
    return 0;
}
