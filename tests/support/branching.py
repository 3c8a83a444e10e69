"""A client of the tree routes that holds every reply and event to the OpenAPI file."""

import contextlib
import functools
import json

from jsonschema import Draft202012Validator
from program import ROOT, strict_json
from serving import parse_events, wait_for

SPEC = json.loads((ROOT / "server" / "openapi.json").read_text("utf-8"))
ROOTS, SNAPSHOTS = "/v1/branches", "/v1/snapshots"
STORY = "Once upon a time"
ENDLESS = {"max_tokens": 100000, "ignore_eos": True}


@functools.cache
def validator(path, method):
    """Of a route's answer, or with no method of the schema of that name."""
    if method:
        content = SPEC["paths"][path][method]["responses"]["200"]["content"]
        schema = content["application/json"]["schema"]
    else:
        schema = {"$ref": f"#/components/schemas/{path}"}
    return Draft202012Validator(schema | {"components": SPEC["components"]})


def ids_of(tokens):
    return [token["id"] for token in tokens]


class Branch:
    """`branch.rewind(at=2)` posts to that route, and gives the answer."""

    def __init__(self, server, id):
        self.server, self.id, self.path = server, id, f"{ROOTS}/{id}"

    def ask(self, route, body=None, method=None):
        reply = self.server.send(self.path + route, body, method)
        assert reply.status == 200, reply.body
        answer = strict_json(reply.body.decode())
        method = method or ("GET" if body is None else "POST")
        validator(f"{ROOTS}/{{id}}{route}", method.lower()).validate(answer)
        return answer

    def __getattr__(self, route):
        if route.startswith("_"):
            raise AttributeError(route)
        return lambda **fields: self.ask(f"/{route}", fields)

    def get(self):
        return self.ask("")

    def text(self):
        return self.get()["text"]

    def tree(self):
        return self.ask("/tree")

    def prune(self):
        return self.ask("", method="DELETE")["pruned"]

    def fork(self, **fields):
        return [Branch(self.server, id) for id in self.ask("/fork", fields)["ids"]]

    def say(self, text):
        """Has the model generate just this."""
        fields = {"grammar": f"root ::= {json.dumps(text, ensure_ascii=False)}", "max_tokens": 100}
        assert self.generate(**fields)["text"] == text
        return self

    def stream(self, route="generate", **fields):
        reply = self.server.send(f"{self.path}/{route}", fields | {"stream": True})
        assert (reply.status, reply.headers["Content-Type"]) == (200, "text/event-stream")
        events = parse_events(reply.body)
        for event in events:
            validator("Event", None).validate(event)
        return events

    def download(self):
        reply = self.server.send(f"{self.path}/snapshot")
        assert (reply.status, reply.headers["Content-Type"]) == (200, "application/octet-stream")
        return reply.body

    def error(self, status, route, **fields):
        return self.server.error(status, f"{self.path}/{route}", fields)

    @contextlib.contextmanager
    def growing(self, **fields):
        """Keeps it busy, with a stream that has begun, and then disconnects."""
        body = ENDLESS | fields | {"stream": True}
        connection = self.server.begin(f"{self.path}/generate", body)
        with contextlib.closing(connection), connection.getresponse() as reply:
            assert reply.status == 200
            yield reply
        wait_for(lambda: self.server.metric("tasks_running") == 0)


def plant(server, **fields):
    answer = server.ask(ROOTS, fields if "messages" in fields else {"prompt": STORY} | fields)
    validator(ROOTS, "post").validate(answer)
    return Branch(server, answer["id"])


def upload(server, data):
    answer = server.ask(SNAPSHOTS, data)
    validator(SNAPSHOTS, "post").validate(answer)
    assert answer["id"] == answer["ids"][0]
    return [Branch(server, id) for id in answer["ids"]]


def paths_of(tree):
    """Each branch's tokens after the prompt, put together as a client would."""
    paths = {None: []}
    for branch in tree["branches"]:
        inherited = paths[branch["parent"]]
        assert branch["start"] <= len(inherited)
        paths[branch["id"]] = inherited[: branch["start"]] + branch["tokens"]
    del paths[None]
    return paths


def without_ids(tree):
    """What a snapshot has to keep of a tree."""
    index = {branch["id"]: i for i, branch in enumerate(tree["branches"])}
    kept = ("start", "tokens", "finish_reason", "metrics", "settings")
    branches = [
        {"parent": index.get(branch["parent"])} | {key: branch.get(key) for key in kept}
        for branch in tree["branches"]
    ]
    return tree["prompt"], tree["prompt_tokens"], branches
