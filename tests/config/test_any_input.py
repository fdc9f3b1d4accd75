"""Whatever the file holds, it ends as a Jenkinsfile and a plan, or as a message with a position."""

import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import ci_lib
from ci_lib.config import document
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs, read_parameters
from tests.config.samples import RICH

# What a slip of the hand might put into the text.
PIECES = [
    *"{}[]:,-?*&!|>'\"#%@`\\\t\n .~0é\u2028",
    "${",
    "${ARCH}",
    "<<: ",
    "*arch",
    "null",
    "\n---\n",
    "!!set ",
    "\\U",
]
# Keys and values that mean something somewhere, and so may mislead the loader elsewhere.
KEYS = ["when", "then", "else", "run", "matrix", "tree", "ref", "cron", "<text>", "<mapping>", "[key]", "", "ARCH"]
VALUES = [None, "", "${ARCH}", "${FLAGS}", "$${", "build", "test.gfx90a", "tests", "FULL", "true", "-1", "\0", "(", "*"]
# The words of which random conditions are made.
TOKENS = [*"()[],.|~-:<", "tag", "branch", "pull_request", "changed", "==", "in", "not", "and", "if", "else", "is"]
TOKENS += ["none", "int", "'a'", "''", "1", "1e999", "split", "length", "float", "'\\N{'", "{", "}}", "*", "=", "self"]


def is_accepted(config, content):
    """Return whether the content loads. Either way, nothing but an error of ci_lib's own may come of it."""
    try:
        pipeline = config.load_raw(content)
    except ci_lib.ConfigError as error:
        assert error.problems[0].position.line >= 1
        return False
    assert config.load_raw(pipeline.to_yaml()) == pipeline
    try:
        plan_jobs(pipeline, read_parameters(pipeline, {}), BuildContext(), lambda: ["src/a.cpp"])
    except ci_lib.UsageError as error:
        assert str(error)
    return True


@settings(max_examples=100)
@given(st.binary() | st.text(st.characters(max_codepoint=0x2100)) | st.lists(st.sampled_from(PIECES)).map("".join))
def test_random_text_gives_no_traceback(config, content):
    assert not is_accepted(config, content)


def mistyped_file(rng):
    """Return the sample with a few characters inserted, deleted or replaced."""
    text = RICH
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text))
        inserted = rng.choice(["", *PIECES])
        end = start + rng.choice([0, 0, 1, 5])
        text = text[:start] + inserted + text[end:]
    return text


def slots_in(data):
    """Yield each place under `data` that holds a value, as its container and its key or index."""
    if isinstance(data, dict):
        keys = list(data)
    elif isinstance(data, list):
        keys = range(len(data))
    else:
        return
    for key in keys:
        yield data, key
        yield from slots_in(data[key])


def random_value(rng):
    kind = rng.choice(["mapping", "list", "scalar", "scalar", "scalar"])
    if kind == "scalar":
        return rng.choice(VALUES)
    items = [random_value(rng) for _ in range(rng.randrange(3))]
    if kind == "list":
        return items
    return {rng.choice(KEYS): item for item in items}


def restructured_file(rng):
    """Return the sample, still valid YAML, with a few keys renamed or values replaced."""
    data = document.parse(RICH, "ci.yaml").root.plain()
    for _ in range(rng.randint(1, 3)):
        container, key = rng.choice(list(slots_in(data)))
        if isinstance(container, dict) and rng.random() < 0.3:
            container[rng.choice(KEYS)] = container.pop(key)
        else:
            container[key] = random_value(rng)
    return yaml.dump(data, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))


def file_with_random_condition(rng):
    condition = " ".join(rng.choices(TOKENS, k=rng.randint(1, 5)))
    return f"version: 1\nname: p\nstages:\n  a:\n    run: x\n    when: >\n      {condition}"


@pytest.mark.parametrize("damaged_file", [mistyped_file, restructured_file, file_with_random_condition])
def test_a_damaged_file_gives_no_traceback(config, damaged_file):
    outcomes = {is_accepted(config, damaged_file(random.Random(seed))) for seed in range(120)}
    assert outcomes == {True, False}
