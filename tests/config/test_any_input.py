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
KEYS = ["when", "then", "else", "run", "matrix", "tree", "ref", "cron", "<text>", "<mapping>", "[key]", "", "ARCH"]
VALUES = [None, "", "${ARCH}", "${FLAGS}", "$${", "build", "test.gfx90a", "tests", "FULL", "true", "-1", "\0", "(", "*"]
TOKENS = [*"()[],.|~-:<", "tag", "branch", "pull_request", "changed", "==", "in", "not", "and", "if", "else", "is"]
TOKENS += ["none", "int", "'a'", "''", "1", "1e999", "split", "length", "float", "'\\N{'", "{", "}}", "*", "=", "self"]


def survives(config, content):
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
    assert not survives(config, content)


def mistype(chance):
    text = RICH
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text))
        text = text[:start] + chance.choice(["", *PIECES]) + text[start + chance.choice([0, 0, 1, 5]) :]
    return text


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


def anything(chance):
    kind = chance.randrange(5)
    if kind > 1:
        return chance.choice(VALUES)
    items = [anything(chance) for _ in range(chance.randrange(3))]
    return items if kind else {chance.choice(KEYS): item for item in items}


def restructure(chance):
    data = document.parse(RICH, "ci.yaml")[0].plain()
    for _ in range(chance.randint(1, 3)):
        holder, key = chance.choice(list(slots(data)))
        if isinstance(holder, dict) and chance.random() < 0.3:
            holder[chance.choice(KEYS)] = holder.pop(key)
        else:
            holder[key] = anything(chance)
    return yaml.dump(data, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))


def condition(chance):
    text = " ".join(chance.choices(TOKENS, k=chance.randint(1, 5)))
    return f"version: 1\nname: p\nstages:\n  a:\n    run: x\n    when: >\n      {text}"


@pytest.mark.parametrize("mutate", [mistype, restructure, condition])
def test_a_damaged_file_gives_no_traceback(config, mutate):
    outcomes = {survives(config, mutate(random.Random(seed))) for seed in range(120)}
    assert outcomes == {True, False}
