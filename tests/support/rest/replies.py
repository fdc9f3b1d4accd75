"""What the fake Jenkins sends."""

import json
import re
from dataclasses import dataclass, field


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    # The connection ends after this many bytes of the body.
    cut: int | None = None


def error(status, text=""):
    return Reply(status, f"<html><body>Fake Jenkins<p>{text}</p></body></html>".encode())


def as_json(request, data, maps=()):
    """Return the data as a JSON reply, with only the fields that the request's `tree` names, if it has one.

    The names in `maps` are keys of mappings and not fields, so they are kept although `tree` leaves them out.
    """
    requested_fields = set(re.findall(r"\w+", request.query.get("tree", "")))
    if requested_fields:
        data = _keep_fields(data, {*requested_fields, *maps, "_class"})
    return Reply(body=json.dumps(data).encode(), headers={"Content-Type": "application/json;charset=utf-8"})


def _keep_fields(value, names):
    if isinstance(value, dict):
        return {key: _keep_fields(item, names) for key, item in value.items() if key in names}
    if isinstance(value, list):
        return [_keep_fields(item, names) for item in value]
    return value
