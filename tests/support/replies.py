"""Replies as bough reads them, through tests/chat/reply_probe.c."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

from program import BOUGH


def tool(name, parameters):
    function = {"name": name, "description": f"Does {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


def read_replies(template, tools, **request):
    request |= {"template": template, "tools": json.dumps(tools)}
    result = subprocess.run(
        [Path(BOUGH).parent / "tests" / "chat" / "reply_probe"],
        input=json.dumps(request).encode() + b"\n",
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout, object_hook=lambda fields: SimpleNamespace(**fields))
