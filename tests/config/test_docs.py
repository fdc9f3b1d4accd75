"""The reference of ci.yaml against the model."""

import json
import re

import pytest

from ci_lib.config import limits
from ci_lib.config.schema import json_schema
from tests.support.project import ROOT

PAGE = (ROOT / "docs/reference/configuration.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def test_every_key_of_the_model_is_documented():
    schema = json.loads(json_schema())
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ())}
    assert {"stages", "read_only", "else"} < keys
    assert [key for key in keys if f"`{key.removesuffix('+')}`" not in PAGE] == []


def test_every_limit_is_documented():
    stated = set(re.findall(r"\d[\d,]*\d(?: MB)?|\d(?: MB)?", PAGE.partition("## Limits")[2]))
    numbers = [value for value in vars(limits).values() if isinstance(value, int)]
    assert {f"{n // 10**6} MB" if n >= 10**6 else f"{n:,}" for n in numbers} == stated


@pytest.mark.parametrize("text", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_loads(config, text):
    if text.startswith("# site.yaml"):
        assert config.load_raw(EXAMPLES[0], text) != config.load_raw(EXAMPLES[0])
    else:
        assert (config.load_raw if text.startswith("version") else config.load)(text).stages
