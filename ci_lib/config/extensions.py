"""The `env` values that extend an inherited variable, as `PATH: /opt/kit/bin:$PATH` does.

Only a value that names its own variable is expanded. Any other stays text, which `$ORIGIN` in linker flags needs.
"""

import re
from collections.abc import Mapping

# A dollar sign after another or after a backslash is escaped, for make or for a shell.
_REFERENCE = re.compile(r"(?a)(?<![$\\])\$(?:(?P<bare>[A-Za-z_]\w*)|\{(?P<braced>[A-Za-z_]\w*)\})")


def references_in(text: str) -> list[str]:
    """Return the names of the variables that the text refers to, each once."""
    return list(dict.fromkeys(map(_name_in, _REFERENCE.finditer(text))))


def extensions_in(env: Mapping[str, object] | None, variables: Mapping[str, str]) -> dict[str, str]:
    """Return those of a job's variables that come from its `env` and name themselves. A parameter is never expanded."""
    extensions = {}
    for name, value in variables.items():
        if name in (env or {}) and name in references_in(value):
            extensions[name] = value
    return extensions


def expand(name: str, text: str, environment: Mapping[str, str]) -> str:
    """Return the value that `text` gives the variable. A reference to another variable that is not set stays text."""
    values = {name: "", **environment}
    if not values[name]:
        # An empty part of a search path would stand for the working directory.
        own_references = (f"${name}", f"${{{name}}}")
        text = ":".join(part for part in text.split(":") if part not in own_references)
    return _REFERENCE.sub(lambda reference: values.get(_name_in(reference), reference[0]), text)


def _name_in(reference: re.Match[str]) -> str:
    return reference["bare"] or reference["braced"]
