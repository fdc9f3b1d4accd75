"""Writes a pipeline's data as YAML that is good to read."""

import yaml

_LINE_WIDTH = 110
# YAML counts these as line breaks, and only double quotes keep them as they are.
_UNICODE_LINE_BREAKS = frozenset("\x85\u2028\u2029")


class _Dumper(yaml.SafeDumper):
    """A dumper of our own, so that its way of writing text does not reach other users of PyYAML."""


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    if _UNICODE_LINE_BREAKS.intersection(text):
        style = '"'
    elif "\n" in text:
        style = "|"
    else:
        style = None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(data: object) -> str:
    """Return `data` as YAML, with its keys in order and its scripts as blocks."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=_LINE_WIDTH, allow_unicode=True)
