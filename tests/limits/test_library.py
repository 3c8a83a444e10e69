"""The library's limits, through the Python package."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import bough
from bough._calls import call
from bough._native import ffi, lib

from .pictures import jpeg, png, projector
from .trial import STACKS_MIB, TOY, section

trees, trackers, grammars = section("trees"), section("trackers"), section("grammars")
chats, pictures, searches = section("chats"), section("pictures"), section("searches")


def model():
    return bough.Model(TOY)


def tree(**options):
    return bough.Tree(model(), **{"n_threads": 1} | options)


def root(**options):
    return tree(**options).root("Hi", sampling=bough.Sampling(seed=1))


# ---- Trees ----


@trees("cells", "4,194,304", "at most 4194304", mib=3072)
def test_cells(n):
    assert tree(n_cells=n, n_microbatch=8).info.n_cells == n


@trees("sequences", "256", "at most 256")
def test_sequences(n):
    start = root(n_sequences=n)
    assert len(start.tree.generate(start.forks(n), 2)) == n


@trees("branches", "16,777,216", "16777216 at most", at=False)
def test_branches(n):
    root().forks(n - 1)


@trees("threads", "512", "at most 512", mib=STACKS_MIB, seconds=20)
def test_threads(n):
    assert root(n_threads=n).generate(1).tokens


@trees("a text to tokenise", "64 MiB", "67108864", at=False)
def test_text(n):
    model().tokenize("a" * n)


@trees("a text to tokenise", "64 MiB", "together have more than 67108864", at=False)
def test_messages_together(n):
    bough.Template(model()).lay_out([message("a" * (n // 2)), message("a" * (n - n // 2))])


@trees("tokens in a branch's bias", "1,024", "at most 1024")
def test_bias(n):
    bough.BiasBatch(2 * n, 1).set([bough.Bias(dict.fromkeys(range(n), 1.0), 2 * n)])


@trees("forced text in one jump", "4 KiB")
def test_jump(n):
    start = tree(n_cells=2 * n).root("Hi", grammar=bough.Regex(f"(xy){{{n}}}"))
    start.tree.jump_forward([start])
    assert n - 8 <= len(start.text) - len("Hi") <= n


@trees("guesses", "32", "to 32")
def test_guesses(n):
    start = root()
    assert start.generate(8, drafter=bough.Drafter(start.tree, max_guesses=n)).tokens


@trees("a snapshot's note", "64 KiB", "the most is 65536")
def test_note(n):
    assert len(bough.Snapshot(root().tree.to_bytes(note=bytes(n))).info.note) == n


# ---- Trackers ----


@trackers("stop strings", "256", "the most is 256")
def test_stops(n):
    root().generate(8, stop=[f"{i:04}" * 256 for i in range(n)])


@trackers("one of them", "1 KiB", "more than 1024 bytes")
def test_stop_bytes(n):
    root().generate(8, stop="a" * n)


@trackers("a custom tracker's state", "256 bytes", "the most is 256")
def test_tracker_state(n):
    root().generate(8, stop=bough.Tracker(unit=lambda piece, state: None, n_state_bytes=n))


# ---- Grammars ----


def accepts(source, text):
    assert bough.Grammar(source).matches(text)


@grammars("the text", "16 MiB", "16777216")
def test_grammar_bytes(n):
    accepts(bough.GBNF('root ::= "a"'.ljust(n)), "a")


@grammars("nested groups", "200", "more than 200 deep")
def test_regex_groups(n):
    accepts(bough.Regex("(" * n + "a" + ")" * n), "a")


@grammars("nested groups", "200", "more than 200 deep")
def test_gbnf_groups(n):
    accepts(bough.GBNF("root ::= " + "(" * n + "[a]" + ")" * n), "a")


@grammars("nested groups", "200", "more than 200")
def test_schemas_on_one_value(n):
    accepts(bough.Schema('{"allOf":[' * (n - 1) + '{"type":"null"}' + "]}" * (n - 1)), "null")


@grammars("nested arrays and objects", "2,048", "depth")
def test_json_depth(n):
    accepts(bough.Schema('{"items":' * (n - 1) + "{}" + "}" * (n - 1)), "[[1]]")


@grammars("nested `%gbnf`", "8", "more than 8 deep")
def test_parts(n):
    text = "root ::= [a]"
    for _ in range(n):
        text = f"root ::= %gbnf({json.dumps(text)})"
    accepts(bough.GBNF(text), "a")


@grammars("conditions on one string", "1,000", "more than 1000 conditions")
def test_conditions(n):
    patterns = [{"pattern": f"^(a|{i})$"} for i in range(n - 1)]
    accepts({"type": "string", "allOf": patterns}, '"a"')


@grammars("a repeat's count", "1,000", "above 1000")
def test_repeat(n):
    accepts(bough.Regex(rf"(a\b-){{{n}}}"), "a-" * n)


@grammars("scalars", "12", "at most 12 scalars")
def test_unique_items(n):
    accepts({"items": {"enum": list(range(n))}, "uniqueItems": True}, str(list(range(n))))


@grammars("the significant digits", "100,000", "multipleOf")
def test_multiple(n):
    accepts({"multipleOf": n}, str(3 * n))


@grammars("cases", "2,048", "more than 2048 cases")
def test_cases(n):
    accepts({"anyOf": [{"prefixItems": [{"const": i}]} for i in range(n)], "minItems": 1}, "[7]")


@grammars("tallies", "1,024", "too much to count")
def test_tallies(n):
    """A count to n - 1 has n tallies."""
    accepts({"contains": {"const": 1}, "minContains": n - 1}, str([1] * n))


@grammars("tallies", "1,024", "too much to count")
def test_items_beside_contains(n):
    accepts({"contains": {"const": 1}, "maxItems": n}, str([1] * n))


@grammars("work to compile", "2^27", "134217728 steps", at=False, mib=1536, seconds=20)
def test_work(_):
    bough.Grammar(bough.Regex("(?=[ab]*a[ab]{40}$)[ab]*b[ab]{40}"))


@grammars("the states", "1 GiB", "1073741824 bytes of memory", at=False, mib=1536, seconds=30)
def test_states(_):
    matcher = bough.Matcher(bough.Grammar(bough.GBNF('root ::= "a" root? "b"')))
    while True:
        matcher.accept("a" * 1000)


def make_vocabulary(*runs):
    """Of (count, length) runs of tokens. `bough.Vocabulary` would take seconds over millions."""
    text = ffi.new("char[]", b"a" * 1024)
    entries = b"".join(
        bytes(ffi.buffer(ffi.new("bough_vocab_entry *", [text, length]))) * count
        for count, length in runs
    )
    n = sum(count for count, _ in runs)
    call(lib.bough_vocab_create, ffi.from_buffer("bough_vocab_entry[]", entries), n)


@grammars("tokens in a vocabulary", "4,194,304", "a vocabulary's 4194304")
def test_vocabulary(n):
    make_vocabulary((n, 1))


@grammars("one of them", "1 KiB", "the most is 1024")
def test_token_bytes(n):
    bough.Vocabulary([b"a" * n])


@grammars("one of them", "1 GiB", "more than 1 GiB", at=False)
def test_all_token_bytes(n):
    make_vocabulary((n // 1024, 1024), (1, n % 1024))


# ---- Chats ----


def message(text=""):
    return {"role": "user", "content": text}


def render(source, messages="Hi"):
    return bough.Template(None, source).render(messages)


def render_on_small_stack(source):
    threading.stack_size(1536 << 10)
    ThreadPoolExecutor().submit(render, source).result()


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}


@chats("the template", "1 MiB", "the limit is 1048576")
def test_template_bytes(n):
    assert len(render("a" * n)) == n


@chats("its nesting", "1,000", "too deeply", at=False)
def test_template_nesting(n):
    render_on_small_stack("{% if true %}" * n + "{% endif %}" * n)


@chats("its nesting", "1,000", "too deeply", at=False)
def test_template_recursion(_):
    render_on_small_stack("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}")


@chats("numbers in a `range`", "100,000", "more than 100000 numbers")
def test_range(n):
    assert render(f"{{{{ range({n}) | length }}}}") == str(n)


@chats("steps to render", "2^23", "too many steps", at=False)
def test_render_steps(_):
    render("{% set r = range(9999) %}{% for a in r %}{{ -1 in r }}{% endfor %}")


@chats("memory to render", "64 MiB", "too much memory", at=False)
def test_render_memory(n):
    render(f"{{{{ 'a' * 1024 * {n // 1024 + 1024} }}}}")


@chats("messages", "1,048,576", "the limit is 1048576", at=False, mib=1024, seconds=20)
def test_messages(n):
    render("a", [message()] * n)


@chats("tools", "512", "the most is 512")
def test_tools(n):
    form = bough.ReplyForm(bough.Template(model()), tools=[tool(f"t{i}") for i in range(n)])
    assert root().generate(8, grammar=form.grammar).tokens


@chats("a tool's name", "128 bytes", "to 128 bytes")
def test_tool_name(n):
    bough.ReplyForm(bough.Template(model()), tools=[tool("a" * n)])


@chats("calls in a reply", "16")
def test_calls(n):
    form = bough.ReplyForm(bough.Template(model()), tools=[tool("a")], tool_choice="required")
    for n_calls in n, n + 1:
        calls = json.dumps([{"name": "a", "arguments": {}}] * n_calls)
        assert form.grammar.matches(f"<tool_call>{calls}</tool_call>") == (n_calls == n)


# ---- Pictures ----


@pictures("the file", "64 MiB", "67108864")
def test_picture_bytes(n):
    assert bough.decode_image(png(comment=bytes(n - len(png())))).shape == (1, 1, 3)


@pictures("pixels a side", "32,768", "32768")
def test_edge(n):
    assert bough.decode_image(png(n, 1)).shape == (1, n, 3)


@pictures("pixels in all", "134,217,728", "134217728", mib=1024, seconds=20)
def test_pixels(n):
    assert bough.decode_image(png(8192, math.ceil(n / 8192))).size == 3 * n


@pictures("rows", "65,536", "can have 65536")
def test_rows(n):
    eyes = bough.Projector(model(), projector(math.ceil(math.sqrt(n))), n_threads=1)
    assert eyes.encode(png()).n_cells >= n


@pictures("scans of a JPEG", "64", "more than 64 scans")
def test_scans(n):
    assert bough.decode_image(jpeg(n)).shape == (8, 8, 3)


# ---- Searches ----


@searches("width", "65,536", "to 65536")
def test_width(n):
    found = root().search(width=n, max_tokens=2)
    assert sum(candidate.n_samples for candidate in found.candidates) == n


@searches("width", "65,536", "the limit is 65536")
def test_width_times_children(n):
    lines = bough.Tracker(unit="line")
    bough.Search(root(), "beam", width=math.ceil(n / 8), max_children=8, stop=lines).step()


@searches("`max_children`", "256", "to 256")
def test_children(n):
    assert root().search("mcts", max_children=n, max_tokens=4, budget_tokens=512).best


@searches("the budget", "268,435,456", "to 268435456")
def test_budget(n):
    assert root().search(budget_tokens=n, max_tokens=4).best


@searches("matching an answer's pattern", "2^21", "match limit", at=False)
def test_answer_steps(_):
    bough.find_answer("a" * 100 + "!", "(a+)+$")


@searches("matching an answer's pattern", "64 MiB", "heap limit", at=False)
def test_answer_memory(_):
    bough.find_answer("a" * 2**20, "(a|b)*$")
