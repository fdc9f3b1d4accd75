"""What the fake Jenkins sends."""

import json
import re
from dataclasses import dataclass, field


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: int | None = None  # the connection ends after this many bytes of the body


def error(status, text=""):
    return Reply(status, f"<html><body>Fake Jenkins<p>{text}</p></body></html>".encode())


def as_json(request, data, maps=()):
    """Only the fields that `tree` names, if it is given. The keys in `maps` are data, and no fields."""
    names = set(re.findall(r"\w+", request.query.get("tree", "")))
    if names:
        names.update(maps)

    def prune(value):
        if isinstance(value, dict):
            return {key: prune(item) for key, item in value.items() if not names or key in names or key == "_class"}
        return list(map(prune, value)) if isinstance(value, list) else value

    return Reply(body=json.dumps(prune(data)).encode(), headers={"Content-Type": "application/json;charset=utf-8"})
