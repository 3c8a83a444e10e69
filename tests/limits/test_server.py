"""The limits of the server at its defaults, each on a server of its own."""

import base64
import contextlib
import json
import re
from pathlib import Path

from serving import CHAT, COMP, EMBED, RERANK, serve, wait_for

import bough

from .pictures import png, projector
from .trial import STACKS_MIB, TOY, Refusal, section

server, kept = section("the server"), section("its trees")
trees, grammars, pictures = section("trees"), section("grammars"), section("pictures")
ROOTS, SNAPSHOTS = "/v1/branches", "/v1/snapshots"
SHORT = {"prompt": "Hi", "max_tokens": 1}


@contextlib.contextmanager
def serving(*flags):
    """After a refusal too, the server has to go on answering and to end well."""
    refusal = None
    with serve(TOY, *flags) as running:
        try:
            yield running
        except Refusal as error:
            refusal = error
        wait_for(lambda: running.send(COMP, SHORT).status == 200)
    if refusal:
        raise refusal


def ask(running, *args, refusing=400, **options):
    reply = running.send(*args, **options)
    if reply.status == refusing:
        raise Refusal(reply.body.decode())
    assert reply.status == 200, reply.body
    return json.loads(reply.body)


def ask_once(path, body, *flags, **options):
    with serving(*flags) as running:
        return ask(running, path, body, **options)


def complete(**fields):
    return ask_once(COMP, SHORT | fields)


def plant(running, **fields):
    return f"{ROOTS}/{ask(running, ROOTS, {'prompt': 'Hi'} | fields)['id']}"


def ask_branch(route, **fields):
    with serving() as running:
        return ask(running, f"{plant(running)}/{route}", fields)


def showing(files):
    urls = [f"data:image/png;base64,{base64.b64encode(file).decode()}" for file in files]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"messages": [{"role": "user", "content": parts}], "max_tokens": 1}


# ---- Requests ----


@server("a body", "16 MiB", "--max-body")
def test_body(n):
    ask_once(COMP, json.dumps(SHORT).encode().ljust(n), refusing=413)


@server("JSON values", "2,097,152", "over 2097152 JSON values", mib=1024)
def test_values(n):
    ask_once(COMP, SHORT | {"metadata": [{}] * (n // 2 - 2) + [0] * (1 + n % 2)}, refusing=413)


@server("a request's headers", "64 KiB", "Request too big", at=False)
def test_headers(n):
    """libmicrohttpd needs some of that for itself."""
    with serving() as running:
        assert running.send(COMP, SHORT, headers={"X-Filler": "a" * (n - 4096)}).status == 200
        ask(running, COMP, SHORT, headers={"X-Filler": "a" * n}, refusing=431)


@server("choices of a request", "128", "to 128")
def test_choices(n):
    assert len(complete(n=n)["choices"]) == n


@server("choices of a request", "128", "the limit is 128")
def test_prompts(n):
    assert len(complete(prompt=["a"] * n)["choices"]) == n


@server("choices of a request", "128", "over 128 leaves")
def test_grown_branches(n):
    with serving() as running:
        root = plant(running)
        ask(running, f"{root}/fork", {"n": n})
        assert len(ask(running, f"{root}/grow", {"max_tokens": 1})["choices"]) == n


@server("prompts that wait", "256", "--max-queue")
def test_queue(n):
    """The only seat goes to a search that is far from its end."""
    search = {"method": "best", "width": 256}
    long = {"prompt": "Hi", "max_tokens": 4000, "ignore_eos": True, "search": search}
    with serving("--sequences", 1) as running, contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.closing(running.begin(COMP, long)))
        wait_for(lambda: running.metric("tasks_running") == 1)
        for n_queued in 128, 256:
            body = SHORT | {"prompt": ["a"] * 128}
            stack.enter_context(contextlib.closing(running.begin(COMP, body)))
            wait_for(lambda n_queued=n_queued: running.metric("tasks_queued") == n_queued)
        if n > n_queued:
            ask(running, COMP, SHORT, refusing=429)


@server("connections", "512", "--max-connections 512", mib=STACKS_MIB)
def test_connections(n):
    with serving() as running, contextlib.ExitStack() as stack:
        for _ in range(n - 1):
            stack.enter_context(running.socket())
        ask(running, "/v1/models", refusing=429)


@server("connections", "64 more", "unanswered", at="--max-connections", mib=1024)
def test_spare_connections(n):
    with serving("--max-connections", 1) as running, contextlib.ExitStack() as stack:
        for _ in range(n):
            stack.enter_context(running.socket())
        try:
            ask(running, "/v1/models", refusing=429)
        except ConnectionError as error:
            raise Refusal("unanswered") from error


@server("a prompt that is tokenised", "1 MiB", "1048577 bytes of text", at="1048576 tokens")
def test_prompt_bytes(n):
    complete(prompt="a" * n)


@server("entries of `logit_bias`", "1,024", "the limit is 1024", at="260 is no token id")
def test_bias(n):
    complete(logit_bias=dict.fromkeys(range(n), 1))


@server("`top_logprobs`", "20", "to 20")
def test_top_logprobs(n):
    with serving() as running:
        body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        reply = ask(running, CHAT, body | {"logprobs": True, "top_logprobs": n, "seed": 1})
    assert len(reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]) == n


@server("inputs to embed", "2,048", "the limit is 2048")
def test_inputs(n):
    assert len(ask_once(EMBED, {"input": ["a"] * n}, "--pooling", "last")["data"]) == n


@server("inputs to embed", "2,048", "the limit is 2048", at="start with the same token")
def test_documents(n):
    """The toy cannot judge."""
    ask_once(RERANK, {"query": "a", "documents": ["a"] * n})


@server("a search", "a width of 256", "to 256")
def test_search_width(n):
    complete(search={"method": "best", "width": n})


@server("a search", "1,048,576 tokens", "to 1048576")
def test_search_tokens(n):
    complete(search={"method": "best", "budget_tokens": n})


@server("a search", "600 s", "to 600")
def test_search_seconds(n):
    complete(search={"method": "best", "budget_seconds": n})


@pictures("pictures in a run or a request", "64", "may have 64 images")
def test_pictures(n):
    ask_once(CHAT, showing(png(1 + i) for i in range(n)), "--mmproj", projector())


@server("encoded pictures", "256 MiB", mib=1024)
def test_kept_pictures(n):
    """Each takes 8 MiB, so 64 would take twice the limit."""
    with serving("--mmproj", projector(256)) as running:
        for i in range(64):
            assert running.error(400, CHAT, showing([png(1 + i)]))["code"].startswith("context")
        status = Path(f"/proc/{running.process.pid}/status").read_text()
    assert n < int(re.search(r"VmRSS:\s*(\d+) kB", status)[1]) * 1024 < 1.75 * n


@grammars("the states", "256 MiB", "268435456 bytes of memory", at=False, seconds=20)
def test_grammar_memory(_):
    """Each token opens all of the rules once more."""
    rules = {f"r{i}": f'"a" r{i} "{i}" | "b{i}"' for i in range(5000)}
    rules["root"] = " | ".join(rules)
    grammar = "".join(f"{name} ::= {rule}\n" for name, rule in rules.items())
    complete(grammar=grammar, logit_bias={3 + ord("a"): 100}, max_tokens=4000)


# ---- Trees ----


@kept("trees", "1,024", "--max-trees", seconds=20)
def test_trees(n):
    with serving() as running:
        for _ in range(n):
            ask(running, ROOTS, {"prompt": "Hi"}, refusing=429)


@kept("branches in a tree", "4,096", "--max-branches")
def test_branches(n):
    with serving() as running:
        root = plant(running)
        for n_made in range(1, n, 1024):
            ask(running, f"{root}/fork", {"n": min(n - n_made, 1024)})


@kept("branches in a tree", "4,096", "--max-branches")
def test_uploaded_branches(n):
    tree = bough.Tree(bough.Model(TOY), n_threads=1)
    tree.root("Hi").forks(n - 1)
    ask_once(SNAPSHOTS, tree.to_bytes())


@kept("tokens likewise", "131,072", "--max-tree-tokens", seconds=20)
def test_tokens(n):
    with serving("-c", 1024) as running:
        root = plant(running, prompt=[9])
        for n_held in range(1, n, 512):
            (fork,) = ask(running, f"{root}/fork", {})["ids"]
            ask(running, f"{ROOTS}/{fork}/append", {"tokens": [9] * min(n - n_held, 512)})


@kept("an upload", "512 MiB", "--max-upload", at="not a snapshot", mib=1024, seconds=20)
def test_upload(n):
    parts = [bytes(2**20)] * (n >> 20) + [bytes(n % 2**20)]
    ask_once(SNAPSHOTS, iter(parts), refusing=413 if n % 2**20 else 400)


@kept("forks in a request", "1,024", "to 1024")
def test_forks(n):
    assert len(ask_branch("fork", n=n)["ids"]) == n


@kept("forks in a request", "with `token` 16", "to 16")
def test_forks_with_a_token(n):
    assert len(ask_branch("fork", n=n, token=9)["ids"]) == n


@kept("tokens from `next`", "100", "to 100")
def test_next(n):
    assert len(ask_branch("next", n=n)["tokens"]) == n


@kept("a text for `/v1/tokenize`", "64 KiB", "the limit is 65536")
def test_tokenize(n):
    assert len(ask_once("/v1/tokenize", {"text": "a" * n})["tokens"]) == n


@kept("different formats", "64")
def test_rules_in_a_download(n):
    with serving() as running:
        root = plant(running)
        for i in range(n + 1):
            ask(running, f"{root}/fork", {"stop": [str(i)]})
        copy = ask(running, SNAPSHOTS, running.send(f"{root}/snapshot").body)["id"]
        branches = ask(running, f"{ROOTS}/{copy}/tree")["branches"]
    stops = [branch.get("settings", {}).get("stop") for branch in branches]
    assert [stop for stop in stops if stop] == [[str(i)] for i in range(n)]
