"""Pictures of trees."""

from html.parser import HTMLParser

import bough

HOSTILE = "<script>alert(1)</script><img src=x>&amp;\x1b[2J\u202e"


class Page(HTMLParser):
    def __init__(self, thing):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(thing._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_each_branch_shows_what_it_adds(tree):
    root = tree.root("ab")
    first, second = root.forks(2)
    first.prefill("c\n")
    first.fork().prefill("d")
    second.rewind(1)
    second.prefill("e")
    expected = [
        '"ab"  2 tokens',
        '├─ "c\\n"  2 tokens',
        '│  └─ "d"  1 token',
        '└─ "e"  1 token, from token 1',
    ]
    assert str(tree.draw()).splitlines() == ["4 branches in 6 of 512 cells", *expected]
    assert str(bough.Snapshot(tree.to_bytes()).draw()).splitlines()[1:] == expected
    assert str(first.draw()).startswith('"abc\\n"  4 tokens\n└─')


def test_text_stays_text(tree):
    root = tree.root(HOSTILE)
    found = root.search(grammar=bough.GBNF('root ::= "<script>alert(1)</script>"'))
    for thing in (tree, root, bough.Snapshot(tree.to_bytes()), found):
        page = Page(thing)
        assert page.tags == {"div"}
        assert any(text.startswith("<script>alert(1)</script>") for text in page.texts)
        assert not {"\x1b", "\u202e"} & set(thing._repr_html_() + str(thing.draw()))


def test_a_deep_tree_is_cut_and_a_closed_one_is_not_drawn(tree):
    branch = tree.root("a")
    for _ in range(2000):
        branch = branch.fork()
    assert str(tree.draw()).endswith("only the first 300 are shown") and len(list(tree)) == 2001
    tree.close()
    assert tree._repr_html_() is None and branch._repr_html_() is None and "closed" in repr(tree)
