"""Results do not depend on the cluster's size, nor on what dies in it."""

import contextlib
import ipaddress
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import ray
from program import ROOT, real_model

import bough
from bough.ray import Pool

PROMPTS = [f"Count to {n}." + " Go on." * (n % 5) for n in range(22)]
PREFIX = "You count things. " * 20
SEEDED = {"sampling": bough.Sampling(seed=7), "max_tokens": 6, "batch": 4}


def run_map(pool, prompts=PROMPTS, **options):
    return list(pool.map(prompts, prefix=PREFIX, **SEEDED | options))


def run_vote(pool, **options):
    return pool.vote(PREFIX, 22, answer=r"\w", **SEEDED | options)


def noting_nodes(folder):
    def scorer(_):
        (folder / ray.get_runtime_context().get_node_id()).touch()
        return True

    folder.mkdir()
    return scorer


def killing_once(marker, n_replies):
    """Kills its process in the middle of a unit, in the first actor that gets that far."""

    def scorer(_):
        with open(marker.with_suffix(f".{os.getpid()}"), "a") as tally:
            tally.write(".")
            if tally.tell() >= n_replies:
                with contextlib.suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)
        return True

    return scorer


@pytest.fixture(scope="module")
def on_one_node(nodes, model):
    nodes.resize(1)
    with Pool(model) as pool:
        assert pool.n_actors == 1
        results, votes = run_map(pool), run_vote(pool)
        # Another cut gives other logits, so the comparisons below can fail.
        assert run_map(pool, batch=1) != results
    assert [(result.index, result.error) for result in results] == [(i, None) for i in range(22)]
    assert len({result.best.text for result in results}) > 11
    assert sum(reply.n_samples for reply in votes) == 22
    return results, votes


@pytest.fixture(scope="module")
def pool(on_one_node, nodes, model):
    nodes.resize(2)
    with Pool(model) as pool:
        assert pool.n_actors == 2
        yield pool


def test_two_nodes_give_what_one_does_to_the_last_bit(pool, on_one_node, tmp_path):
    assert run_map(pool, scorer=noting_nodes(tmp_path / "map")) == on_one_node[0]
    assert run_vote(pool, scorer=noting_nodes(tmp_path / "vote")) == on_one_node[1]
    assert [len(list(folder.iterdir())) for folder in tmp_path.iterdir()] == [2, 2]


def test_a_killed_worker_loses_and_doubles_nothing(pool, on_one_node, tmp_path):
    assert run_map(pool, scorer=killing_once(tmp_path / "map", 6)) == on_one_node[0]
    assert run_vote(pool, scorer=killing_once(tmp_path / "vote", 2)) == on_one_node[1]
    assert (tmp_path / "map").exists() and (tmp_path / "vote").exists()


def test_a_lost_node_is_made_up_for_by_the_next_one(pool, nodes, on_one_node, tmp_path):
    doomed = nodes.second.node_id

    def hang_on_the_second_node(_):
        if ray.get_runtime_context().get_node_id() == doomed:
            (tmp_path / "hanging").touch()
            time.sleep(600)
        return True

    def prompts():
        yield from PROMPTS[:8]  # a unit for each actor
        wait_until((tmp_path / "hanging").exists)
        nodes.resize(1)
        nodes.resize(2)
        yield from PROMPTS[8:]

    assert run_map(pool, prompts(), scorer=hang_on_the_second_node) == on_one_node[0]


def test_a_slow_unit_holds_back_the_reading_but_not_the_other_actor(pool, tmp_path):
    n_read = 0

    def hold_the_first(_):
        with contextlib.suppress(FileExistsError):
            (tmp_path / "held").touch(exist_ok=False)
            deadline = time.monotonic() + 120
            while not (tmp_path / "go").exists():
                assert time.monotonic() < deadline
                time.sleep(0.05)
            time.sleep(0.5)  # in which a reading without a bound would run on
        return True

    def endless():
        nonlocal n_read
        while True:
            n_read += 1
            if n_read == 2:
                wait_until((tmp_path / "held").exists)
            if n_read == 8:
                (tmp_path / "go").touch()
            yield "Hello"

    first = next(pool.map(endless(), batch=1, max_tokens=1, scorer=hold_the_first))
    assert (first.index, first.error, n_read) == (0, None, 8)


def test_the_cluster_keeps_to_the_loopback(pool):
    import psutil  # Ray's own copy, which importing Ray has put on the path

    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    ends = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert not any(Path(word).name == "dashboard.py" for word in process.cmdline())
            ends += [end for c in process.net_connections() for end in (c.laddr, c.raddr) if end]
    assert ends
    assert all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)


def test_the_example(pool):
    pool.close()  # for its CPUs
    command = [sys.executable, "-B", ROOT / "examples" / "python" / "cluster.py", real_model()]
    lines = subprocess.check_output(command, text=True, timeout=600).splitlines()
    assert "dawn" in lines[0] and "six" in lines[1]
    assert lines[-1].startswith("Tokyo, by ")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
