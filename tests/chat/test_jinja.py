"""The interpreter beside Python's jinja2, on templates of our own and on random ones."""

import re
import time

import pytest
from templates import ours, seeded, theirs

# Each "q" and "ζ" is from the input, and each "j" from the template, whatever is done to them.
VARIABLES = {
    "s": " qa <Q>\n'ζ'  é,q\t",
    "t": 'q"\\\x00\x1f\x7f\x85\xa0\u200b\u2028🌿Ζ日',
    "e": "",
    "n": 7,
    "x": -2.5,
    "no": None,
    "words": ["qb", "Qa", "", "qb", "ζ q"],
    "numbers": [3, -1, 2.5, 0, True],
    "d": {"q": 1, "Qq": [None, False, {}], "items": "q", "a": {"b": 1e-7}},
    "rows": [{"k": "q", "v": 2}, {"k": "Q", "v": 1, "w": "ζ"}, {"k": "aq", "v": 2}],
    "big": {f"q{i}": i for i in range(40)},
}


def compare(templates):
    """Gives how many of them did not fail."""
    answers = ours({"template": template, "variables": VARIABLES} for template in templates)
    for template, answer in zip(templates, answers, strict=True):
        assert answer.get("text") == theirs(template, VARIABLES), (template, answer.get("error"))
        if "text" in answer:
            assert not re.search("[qQζΖ]", answer["own"]), template
            assert answer["own"].lower().count("j") == answer["text"].lower().count("j"), template
    return sum("text" in answer for answer in answers)


# An indented line goes on with the one above.
WORKING = r"""
{{ 'a' "b" '\x41\u00e9\U0001F33F\101\n\'' }}{{ 0x1F + 0b11 + 0o7 + 1_000 }}{{ 1e3 }}{{ 1.5E-9 }}
{{ 1e15 }} {{ 1e16 }} {{ 0.0001 }} {{ 0.00001 }} {{ -0.0 }} {{ 0.1 + 0.2 }} {{ 5e-324 }} {{ 1 / 3 }}
{{ {'a': {'b': 1}} }}{{ '}}' }}{{ 1, 2 }}{{ (1,) }}{{ () }}
  {{ [nothing] }}{{ rows.0.v }}{{ [1, 2,] }}
{{ 2 ** 3 ** 2 }} {{ -2 ** 2 }} {{ 2 * 3 ~ 4 }} {{ -n|abs }} {{ not 1 in [1] }}
{{ d.items()|list }}{{ d['items'] }}{{ rows[0]['items'] is defined }}{{ rows[0].pop is defined }}
{{ s is not none and s is string }}{{ 6 is divisibleby 3 }}{{ 1 is in [1] }}{{ no is sameas none }}
{{ 'y' if []|select else 'n' }}{{ nothing|length }}{{ nothing is iterable }}{{ 'a' if false }}
{{ '<' + s|safe + '>' }}{{ '<' ~ s|safe }}{{ s|e|e }}{{ s|safe is escaped }}
{{ big.q39 }}{{ big.q40 }}{{ 'q17' in big }}{{ big|dictsort(by='value', reverse=true)|first }}
{{ '%(a)s %(b)03d%%' % {'a': s, 'b': n} }}{{ '%s-%s'|format(1, s) }}{{ '%(a)s'|format(a=n) }}
{{ '{1}{0!r}{k:*^9}{{}}'.format(s, n, k=x) }}{{ '{:+08.2f}|{:<4}|{:x}'.format(x, n, 255) }}
{{ dict(rows[0], z=1) }}{{ dict([(1, 2)]) }}{{ namespace(a=[1]) }}
  {{ {1: 2, 1.0: 3, none: 4}|tojson }}
{{ strftime_now('%Y, 100%% j')[4:] }}{{ strftime_now('%d %b %Y')|length }}
{% set a, (b, c) = 1, (2, 3) %}{{ a }}{{ b }}{{ c }}
  {% for k, v in d|items %}{{ k }}={{ v }}{% endfor %}
{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}{{ i }}
{% set ns = namespace(a='') %}{% for w in words %}{% set ns.a = ns.a + w %}{% endfor %}{{ ns.a }}
{% set a = s + 'j' %}{% set b = a + 'x' %}{% set c = a + 'y' %}{{ b }}{{ c }}{{ a }}{{ a + a }}
{% set a = [n] + [1] %}{% set b = a + [2] %}{{ a + [3] }}{{ b }}{{ b[:1] + [4] }}{{ b }}
{% set a | upper | trim %} j{{ s }}{% set z = 1 %}{% endset %}{{ a }}{{ z }}
{% filter replace('a', 'j')|title %}{{ s }} ab{% endfilter %}
  {% generation %}{{ s }}{% endgeneration %}
{% with n = 1, m = n %}{{ n }}{{ m }}{% set z = 2 %}{% endwith %}{{ n }}{{ z }}
{% for w in words if w %}{{ loop.index }}/{{ loop.length }}
  {{ loop.last }}{{ loop.nextitem }}{% endfor %}
{% for w in words %}{{ loop.revindex }}{{ loop.revindex0 }}
  {{ loop.previtem }}{{ loop.first }}{% endfor %}
{% for r in rows %}{{ loop.cycle('a', 'b') }}
  {{ loop.changed(r.k|lower) }}{{ loop|length }}{% endfor %}
{% for i in [] %}a{% else %}b{% endfor %}{% for i in [1] %}{% break %}{% else %}c{% endfor %}
{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}
  {% break %}{% endif %}{{ i }}{% endfor %}
{% for i in [1, [2, [3]]] recursive %}{{ loop(i) if i is iterable else loop.depth ~ i }}{% endfor %}
{% macro m(a, b=a ~ 'j', c=2) %}{{ a }}{{ b }}{{ c }}{{ z }}
  {% endmacro %}{% set z = 5 %}{{ m(s, c=n) }}{{ m() }}
{% macro m() %}{{ i }}{% set n = 0 %}{% endmacro %}{% for i in [1] %}[{{ m() }}]{% endfor %}{{ n }}
{% macro m(k) %}{{ k }}{{ m(k - 1) if k }}{% endmacro %}{{ m(50)|length }}
{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, z=3) }}{{ m(*words, **rows[0]) }}
{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(a) m() %}{{ a }}{{ s }}{% endcall %}
{% set ns = namespace() %}{% for i in [1] %}{% macro m() %}j
  {% endmacro %}{% set ns.m = m %}{% endfor %}{{ ns.m() }}
{% raw %} {{ s }} {% if %}{% endraw %}{# {{ #}{% if false %}{{ s|unheard_of }}{% endif %}
"""
WORKING = re.split(r"\n(?! )", WORKING.strip())

FAILING = [
    ("a\n\n{{ nothing.a }}", "line 3: 'nothing' is undefined"),
    ("{{ s +\n n }}", "line 2: '+' does not work on a string and an integer"),
    ("{{ words.append(1) }}", "a list has no method 'append'"),
    ("{{ raise_exception('No ' + words[0]) }}", "line 1: No qb"),
    ("{{ raise_exception('é' * 999) }}", "line 1: éé"),
    ("{{ n // 0 }}", "division by zero"),
    ("{{ s|unheard_of }}", "no filter 'unheard_of'"),
    ("{{ s|trim(1, 2) }}", "an argument too many"),
    ("{{ nothing|tojson }}", "'nothing' is undefined"),
    ("{% set a, b = words %}", "do not match 5 values"),
    ("{% set d.a = 1 %}", "expected a namespace"),
    ("{% for i in no %}{% endfor %}", "not none"),
    ("{% macro m() %}{% endmacro %}{{ m(z=1) }}", "no parameter 'z'"),
    ("{% if s %}\n\n", "expected 'endif' before the end"),
    ("{% if s %}\r\n{% endfor %}", "line 2: expected 'endif', not 'endfor'"),
    ("\n{{ s \n\n", "line 2: a tag lacks its '}}'"),
    ("{{ 'a }}", "a string is not closed"),
    ("{{ 'a' 1 }}", "expected the end of the tag, not a number"),
    ("{{ '\\x4' }}", "an escape"),
    ("{# a", "a comment is not closed"),
    ("{% include 'a' %}", "not 'include'"),
    ("{% break %}", "outside a loop"),
]


def test_templates_of_our_own():
    assert compare(WORKING) == len(WORKING)


def test_a_failure_has_its_line_and_cause():
    templates = [template for template, _ in FAILING]
    assert compare(templates) == 0
    answers = ours({"template": template, "variables": VARIABLES} for template in templates)
    for (_, words), answer in zip(FAILING, answers, strict=True):
        assert words in answer["error"]


def test_white_space_around_tags():
    rng = seeded(1)

    def tag(opening, code, closing):
        signs = ["", "", "-", "+"]
        return (
            opening
            + rng.choice(signs)
            + code
            + rng.choice(signs[: 3 + ("}" not in closing[0])])
            + closing
        )

    def text():
        return "".join(
            rng.choices([" ", "\t", "\n", "\r\n", "\r", "a", "\u3000", "{ "], k=rng.randint(0, 4))
        )

    def piece():
        pair = rng.choice([(" if 1 ", " endif "), (" raw ", " endraw ")])
        block = (
            tag("{%", pair[0], "%}").replace("raw +", "raw ") + text() + tag("{%", pair[1], "%}")
        )
        return text() + rng.choice([tag("{{", " 1 ", "}}"), tag("{#", " c ", "#}"), block])

    templates = [piece() + piece() + text() for _ in range(400)]
    assert compare(templates) == len(templates)


# What each kind of expression can be. S is a string, I an integer, N any number, B a truth, W a
# list of strings, L any list, and A anything.
GRAMMAR = {
    "S": (
        """s ; t ; e ; 'j' ; ' ' ; 'J, a\\nb' ; 'a' ; ',' ; 'é'""",
        """S + S ; A ~ A ; S * I ; S[I:I] ; S[:I] ; S[I:] ; S[::I] ; S[I:I:-1] ; S[I]|d('j') ;
        A|string ; S|trim ; S|trim(S) ; S.strip(S) ; S.lstrip() ; S.rstrip(S) ; S|upper ;
        S|lower ; S|title ; S.title() ; S.capitalize() ; S|replace(S, S) ; S.replace(S, S, I) ;
        S.join(W) ; L|join(S) ; A|tojson ; A|tojson(indent=I) ;
        A|tojson(ensure_ascii=true, sort_keys=true) ; S|reverse ; A|tojson(separators=(S, S)) ;
        S|indent(I, B, B) ; S|indent(S) ; S|center(I) ; S|e ~ '' ; S|truncate(I + 4, B, 'j', 0) ;
        S.removeprefix(S) ; S.removesuffix(S) ; S if B else S ; S or S ; '%s j %r' % (A, A) ;
        '%-6.2s|%5d|%+.1f|%e|%g' % (S, N, N, N, N) ; '{}j{:>6}'.format(A, S) ; W|first|d('') ;
        W|last|d('') ; W|max|d('') ; W|min(case_sensitive=true)|d('')""",
    ),
    "I": (
        "0 ; 1 ; 2 ; -1 ; -3 ; n",
        """I + I ; I - I ; I * I ; I // I ; I % I ; -I ; I|abs ; S|length ; L|length ;
        S.find(S) ; S.rfind(S) ; S.count(S) ; L.count(A) ; N|int ; S|int(I) ; N|string|int ;
        S.index(S)""",
    ),
    "N": (
        "x ; 0.1 ; 3 ; 1e-5 ; 12.5 ; true",
        """I ; N + N ; N - N ; N * N ; N / N ; N // N ; N % N ; N ** 2 ; N|round ; N|round(1) ;
        N|abs ; N|round(1, 'ceil') ; N|round(0, 'floor') ; N|string|float ; [N, N]|sum ;
        [N, N]|max""",
    ),
    "B": (
        "true ; false",
        """A == A ; A != A ; N < N <= N ; S >= S ; W > W ; A < A ; S in S ; A not in L ; S in d ;
        not A ; B and B ; B or B ; S.startswith(S) ; S.endswith((S, S)) ; S.isspace() ;
        S.isalpha() ; S is lower ; S.isupper() ; I is even ; A is defined ; A is string ;
        A is number ; A is integer ; A is float ; A is mapping ; A is iterable ; A is sequence ;
        A is boolean ; A is none ; A is true""",
    ),
    "W": (
        "words ; [] ; ['j', 'J', 'a']",
        """[S, S] ; W + W ; W[I:I] ; W[::I] ; S.split() ; S.split(S) ; S.split(none, I) ;
        S.rsplit(S, I) ; S.rsplit(none, I) ; S.splitlines(B) ; S.partition(S)|list ;
        S.rpartition(S)|list ; S|list ; W|sort ; W|sort(B, B) ; W|unique|list ; W|reverse|list ;
        W|select|list ; W|reject('in', W)|list ; W|map('upper')|list ;
        W|map('replace', S, S)|list ; d|list ; rows|map(attribute='k')|list ;
        rows|map(attribute='w', default=S)|list""",
    ),
    "L": (
        "numbers ; rows",
        """W ; [A, A] ; L + L ; L * I ; range(I, I, I)|list ; range(I)[::-1]|list ;
        d|dictsort(B) ; d.items()|list ; d.values()|list ; L|batch(2, S)|list ;
        rows|sort(attribute='v', reverse=B) ; rows|selectattr('v', '>', N)|list ;
        rows|rejectattr('w')|list ; L|select('number')|list""",
    ),
    "A": (
        "no ; d ; nothing ; t ; n",
        """S ; S ; N ; B ; L ; L ; (A, A) ; {S: A, 'k': A} ; L[I] ; A.a ; d.get(S, A) ;
        A|d(A, B) ; A and A ; A if B ; A + A ; A|length""",
    ),
}
RULES = {kind: [re.split(r"\s*;\s+", text) for text in texts] for kind, texts in GRAMMAR.items()}


def expression(rng, kind, depth):
    rule = rng.choice(RULES[kind][depth > 0 and rng.random() < 0.8])
    return (
        "("
        + re.sub(r"\b[SINBWLA]\b", lambda found: expression(rng, found[0], depth - 1), rule)
        + ")"
    )


def test_random_expressions():
    rng = seeded(2)
    templates = ["{{ " + expression(rng, rng.choice("SSSINBWL"), 3) + " }}" for _ in range(1000)]
    assert compare(templates) > len(templates) / 2


def grown(name, step):
    return (
        f"{{% set ns = namespace(a={name}) %}}{{% for i in range(100000) %}}"
        f"{{% set ns.a = {step} %}}{{% endfor %}}"
    )


def loops(body):
    return "{% for i in range(99999) %}" * 3 + body + "{% endfor %}" * 3


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (loops(""), "too many steps"),
        ("{% set a = s * 9999 %}" + loops("{{ a }}"), "too much memory"),
        ("{% set a = s * 99999 %}" + loops("{% if a|length %}{% endif %}"), "too many steps"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"),
        ("{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "too deeply"),
        ("{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}", "too deeply"),
        (grown("s", "ns.a + ns.a"), "too much memory"),
        (grown("[1]", "ns.a + ns.a"), "too much memory"),
        (grown("1", "[ns.a]") + "{{ ns.a }}", "too deeply"),
        (
            "{% set ns = namespace(a=[], b=[1]) %}{% for i in range(2000) %}"
            "{% set ns.a, ns.b = [ns.a], [ns.b, 1] %}{% endfor %}{{ ns.a < ns.b }}",
            "too deeply",
        ),
        (grown("2", "ns.a * ns.a"), "64 bits"),
        ("{% set ns = namespace() %}{% set ns.a = ns %}{{ ns }}", "too deeply"),
        ("{{ s * 10 ** 18 }}", "it takes too"),
        ("{{ range(10 ** 9) }}", "a range"),
        ("{{ " + "(" * 5000 + " }}", "too deeply"),
        ("{{ " + "-" * 5000 + "1 }}", "too deeply"),
        ("{{ 1" + "+1" * 5000 + " }}", "too deeply"),
        ("{% if 1 %}" * 5000, "too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_a_template_past_a_limit_is_stopped(template, words):
    started = time.monotonic()
    (answer,) = ours([{"template": "\n" + template, "variables": {"s": VARIABLES["s"]}}])
    assert answer["status"] == "BOUGH_ELIMIT"
    assert "line 2: " in answer["error"] and words in answer["error"]
    assert time.monotonic() - started < 30  # under the sanitizers, on a busy machine


def test_a_long_input_is_granted_the_time_and_memory_that_it_needs():
    """Both would be far past the limits if `+` copied what is there already."""
    template = (
        "{% set ns = namespace(text='', all=[]) %}{% for w in words %}"
        "{% set ns.text = ns.text + '<' + w|trim + '>' %}{% set ns.all = ns.all + [big[w]] %}"
        "{% endfor %}{{ ns.text|length }} {{ ns.all|sum }}"
    )
    big = {f"{i:040}": 1 for i in range(50000)}
    (answer,) = ours([{"template": template, "variables": {"words": [*big], "big": big}}])
    assert answer["text"] == "2100000 50000"
