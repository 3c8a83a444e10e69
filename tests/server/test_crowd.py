"""Clients on every kind of route at once, some of which leave early. Under `make test-threads` a
race makes the server exit with an error, which `serve` notices."""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor

from branching import plant
from serving import CHAT, COMP, EMBED, HELLO, RERANK, TOOLS, forced, serve, wait_for

N_CLIENTS, N_REQUESTS = 6, 12
SAID = forced("the same")
SHORT = {"prompt": "Once upon a time", "max_tokens": 6}


def requests_for(root):
    calls = {"messages": HELLO, "tools": TOOLS[:1], "tool_choice": "required", "max_tokens": 4}
    return [
        (COMP, SHORT | SAID),
        (COMP, SHORT | SAID | {"stream": True, "n": 2}),
        (COMP, SHORT | {"stream": True, "logprobs": 2, "stop": "e"}),
        (COMP, SHORT | {"search": {"method": "beam", "width": 2}, "max_tokens": 3}),
        (CHAT, calls),
        (CHAT, calls | {"stream": True}),
        (EMBED, {"input": ["a shed", "a key"]}),
        (RERANK, {"query": "key", "documents": ["a shed"]}),
        (f"{root.path}/fork", {"n": 1}),
        (f"{root.path}/tree", None),
        ("/metrics", None),
        ("/health", None),
    ]


def test_a_crowd_on_every_route_gets_its_own_answers_and_leaves_nothing(quick_model):
    seed = int(os.environ.get("BOUGH_TEST_SEED", 1))
    print("seed", seed)
    models = ["--embed-model", quick_model, "--pooling", "mean"]
    with serve(quick_model, "-c", 1024, "--sequences", 4, "--cache-seconds", 0, *models) as server:
        root = plant(server)

        def work(client):
            draw = random.Random(f"{seed} {client}")
            for path, body in draw.sample(requests_for(root), N_REQUESTS):
                with contextlib.closing(server.begin(path, body)) as connection:
                    if draw.random() < 0.15:
                        continue
                    reply = connection.getresponse()
                    assert reply.status == 200, reply.read()
                    if draw.random() < 0.25:
                        reply.readline()
                    elif body == SHORT | SAID:
                        assert b'"the same"' in reply.read()
                    else:
                        reply.read()

        with ThreadPoolExecutor(N_CLIENTS) as pool:
            list(pool.map(work, range(N_CLIENTS)))
        server.wait_until_idle()
        root.prune()
        wait_for(lambda: server.metric("branches") + server.metric("cells_used") == 0)
