"""Callbacks that raise or come back in, other threads, and Ctrl-C."""

import contextlib
import itertools
import math
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from program import real_model

import bough


class Mine(BaseException):
    pass


def throw(*_):
    raise Mine


def in_steer(root, action):
    with root.fork() as branch:
        branch.set_steer(lambda *_: action() and None)
        branch.generate(2)


def in_tracker(root, action):
    with root.fork() as branch:
        branch.generate(2, stop=bough.Tracker(unit=lambda *_: action() and None))


def in_steer_of_a_search(root, action):
    with root.fork() as branch:
        branch.set_steer(lambda *_: action() and None)
        branch.search(max_tokens=2)


def in_scorer(root, action):
    root.search(max_tokens=2, scorer=lambda _: bool(action()))


def in_progress(root, action):
    root.search(max_tokens=2, progress=lambda _: action())


SHUT_OUT = [in_steer, in_tracker, in_steer_of_a_search]
LET_IN = [in_scorer, in_progress]


@pytest.mark.parametrize("run", SHUT_OUT + LET_IN)
def test_an_exception_comes_out_as_itself(run, tree, root, still_works):
    calls = []
    with pytest.raises(Mine) as caught:
        run(root, lambda: calls.append(1) or throw())
    assert calls == [1] and caught.traceback[-1].name == "throw" and tree.info.n_branches == 1


@pytest.mark.parametrize("run", SHUT_OUT + LET_IN)
def test_a_callback_cannot_close_its_tree(run, tree, root, still_works):
    with pytest.raises(bough.BusyError):
        run(root, tree.close)


@pytest.mark.parametrize("run", SHUT_OUT)
def test_a_callback_cannot_use_its_tree_but_may_use_another(run, root, make_tree, still_works):
    with pytest.raises(bough.BusyError):
        run(root, root.fork)
    other = make_tree().root("a", sampling=bough.Sampling(ignore_end=True))
    run(root, lambda: other.generate(1))
    assert other.n_tokens > 1


@pytest.mark.parametrize("run", SHUT_OUT + LET_IN)
def test_a_second_thread_is_refused(run, tree, root, still_works):
    errors = []
    with ThreadPoolExecutor() as pool:
        uses = (root.fork, tree.close, lambda: root.text)
        run(root, lambda: errors.extend(pool.submit(use).exception() for use in uses))
        assert {type(error) for error in errors} == {bough.BusyError}
        assert pool.submit(root.sample).result() == root.sample()  # in turns, any thread may


@pytest.mark.parametrize("use", ["step", "run", "stop", "close", "explored"])
def test_a_scorer_cannot_use_its_search(use, tree, root, still_works):
    search = bough.Search(root, max_tokens=2, scorer=lambda _: getattr(search, use)())
    with pytest.raises(bough.BusyError):
        search.run()
    assert search.info.end == "failed" and tree.info.n_branches == 1


@pytest.mark.parametrize("run", LET_IN)
def test_a_search_survives_losing_its_branches(run, tree, root, still_works):
    with contextlib.suppress(bough.StaleError):
        run(root, root.keep_only)
    assert tree.info.n_branches == 1


def test_should_abort_stops_a_decode_or_raises(make_tree):
    answer = [lambda: False]
    tree = make_tree(should_abort=lambda: answer[0]())
    root = tree.root("a")
    for answer[0], error in [
        (lambda: True, bough.AbortedError),
        (throw, Mine),
        (root.fork, bough.BusyError),
        (tree.close, bough.BusyError),
    ]:
        with pytest.raises(error):
            root.prefill("bc")
        assert root.text == "a"
    answer[0] = lambda: False
    assert root.prefill("bc").n_cells == 2


def test_a_steer_edits_or_replaces_arrays_that_it_may_keep(tree, root):
    seen, raw, prompt = [], root.logits(), root.tokens

    def steer(logits, info):
        seen.append((logits, info))
        if info.n_accepted:
            return np.where(np.arange(len(logits)) == 101, 0, -np.inf)
        logits[100] = 99

    root.set_steer(steer)
    plain, steered = root.fork(), root.fork(steer=True)
    root.set_steer(None)
    assert steered.generate(2).text == "ab" != plain.generate(2).text
    tree.close()
    raw[100] = 99
    assert np.array_equal(seen[0][0], raw) and seen[1][1].tokens.tolist() == [*prompt, 100]
    assert [(info.branch, info.n_accepted) for _, info in seen] == [(steered.id, i) for i in (0, 1)]


@pytest.mark.parametrize(
    ("steer", "error"),
    [
        (throw, Mine),
        (lambda logits, _: logits[1:], ValueError),
        (lambda logits, _: logits.astype(int), TypeError),
        (lambda logits, _: logits.resize(3, refcheck=False), ValueError),
        (lambda logits, _: logits.fill(-math.inf), bough.NoTokenError),
    ],
)
def test_a_branch_whose_steer_fails_picks_nothing(root, still_works, steer, error):
    root.set_steer(steer)
    with pytest.raises(error):
        root.generate()
    root.set_steer(None)


def test_wrong_results_of_trackers_and_scorers(root, still_works):
    for unit in (lambda piece, _: len(piece) + 1, lambda _, state: state.append(0)):
        with pytest.raises(ValueError), root.fork() as branch:
            branch.generate(stop=bough.Tracker(unit=unit, n_state_bytes=2))
    with pytest.raises(ValueError, match="0 results"):
        root.search(max_tokens=2, batch_scorer=lambda _: [])


def test_threads_that_fight_over_a_tree_do_it_no_harm(tree, root, still_works):
    def fight(_):
        n_refused = 0
        for _ in range(150):
            try:
                assert root.fork().generate(2).text == expected
            except bough.BusyError:
                n_refused += 1
        return n_refused

    expected = root.fork().generate(2).text
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(fight, range(4))) < 600


def test_ctrl_c_stops_a_long_prefill_while_other_threads_run():
    """The prefill would take many seconds, and had it ended, the branch would have its tokens."""
    tree = bough.Tree(bough.Model(real_model()), n_cells=8192, n_threads=1)
    root = tree.root()
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        root.prefill(np.arange(8000))
    assert root.n_tokens == tree.info.n_cells_used == 0
    root.prefill([100])
    assert np.isfinite(root.logits()).all()


def test_ctrl_c_ends_a_search_with_the_best_so_far(tree, root, still_works):
    def interrupt(candidate):
        signal.raise_signal(signal.SIGINT)

    search = bough.Search(root, "mcts", max_tokens=3, budget_tokens=1 << 20, scorer=interrupt)
    with pytest.raises(KeyboardInterrupt):
        search.run()
    assert search.best.tokens and tree.info.n_branches == 1


def test_a_signal_handler_cannot_use_a_tree_in_mid_decode(make_tree):
    tree = make_tree(should_abort=lambda: signal.raise_signal(signal.SIGUSR1))
    before = signal.signal(signal.SIGUSR1, lambda *_: tree.to_bytes())
    try:
        with pytest.raises(bough.BusyError):
            tree.root("a")
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupts_at_any_moment_leave_the_tree_usable(tree, root, still_works):
    def only_a(logits, _):
        logits[100] = 99

    def work():
        branch = root.fork()
        branch.set_steer(only_a)
        try:
            branch.generate(3, stop=bough.Tracker(unit=lambda *_: None))
            branch.search(width=2, max_tokens=2, scorer=lambda _: float(root.n_tokens))
        finally:
            picked.update(branch.tokens_from(root.n_tokens))

    # The interrupts are spread over the time that the work takes on this machine.
    picked, stream, start = set(), random.Random(0), time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    picked.clear()
    before = signal.signal(signal.SIGALRM, throw)
    try:
        for _ in range(400):
            with contextlib.suppress(Mine):
                signal.setitimer(signal.ITIMER_REAL, stream.uniform(1e-5, seconds))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    work()
                signal.pthread_sigmask(signal.SIG_BLOCK, [])  # runs a handler that is still due
            root.keep_only()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert picked == {100} and tree.info.n_cells_used == root.n_tokens


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_each_call_in_a_new_search(tree, root, still_works):
    """Python takes a signal where a function starts, and where a built-in one has returned. It is
    ASan that sees a search used after it was freed."""

    def interrupt(_frame, event, _argument):
        if event in ("call", "c_return") and next(countdown) == 0:
            raise Mine

    bough.Search(root).close()  # cffi completes its types at first use, and not safely
    for place in itertools.count():
        countdown = itertools.count(place, -1)
        with contextlib.suppress(Mine):
            sys.setprofile(interrupt)
            bough.Search(root, width=2)
            sys.setprofile(None)  # an interrupt unsets it too
        root.keep_only()
        if next(countdown) >= 0:
            break
    assert place > 100 and tree.info.n_cells_used == root.n_tokens
