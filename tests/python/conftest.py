import json

import program
import pytest
from toy import write_toy

import bough


@pytest.fixture(scope="session")
def toy_path(tmp_path_factory):
    """Token 3 + b is the byte b, and token 2 ends generation."""
    return write_toy(tmp_path_factory.mktemp("toy") / "toy.gguf")


@pytest.fixture(scope="session")
def model(toy_path):
    with bough.Model(toy_path) as model:
        yield model


@pytest.fixture
def make_tree(model):
    return lambda **options: bough.Tree(model, **{"n_threads": 1, "n_cells": 512} | options)


@pytest.fixture
def tree(make_tree):
    with make_tree() as tree:
        yield tree


@pytest.fixture
def root(tree):
    root = tree.root(sampling=bough.Sampling(seed=7))
    root.chat("Hi")
    return root


@pytest.fixture
def still_works(root):
    """Checks after the test that `root` is as it was, and generates what it would have."""
    with root.fork() as before:
        expected = root.tokens, before.generate(4).tokens
    yield
    with root.fork() as after:
        assert (root.tokens, after.generate(4).tokens) == expected


@pytest.fixture
def cli(toy_path):
    """What the program prints for the prompt and seed of `root`."""

    def run(*args):
        flags = ("-m", toy_path, "-t", 1, "--seed", 7, "--json")
        return json.loads(program.bough(*args, *flags, "Hi").stdout)

    return run
