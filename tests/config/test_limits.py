import pytest

STAGE = "stages:\n  a:\n    run: x\n"


def numbered(count, form="{}", between=", "):
    """Return `count` copies of `form`, each with its own number in place of every {}."""
    return between.join(form.replace("{}", str(number)) for number in range(count))


def anchor_chain(first_value, length, aliases_per_list):
    """Return anchors of which each is a list of aliases of the one before, so that they grow when expanded."""
    lines = [f"x-0: &a0 {first_value}\n"]
    for number in range(1, length):
        aliases = ", ".join([f"*a{number - 1}"] * aliases_per_list)
        lines.append(f"x-{number}: &a{number} [{aliases}]\n")
    return "".join(lines)


# A file that is over each limit, and the words for that limit in the message.
OVER = {
    "file": (STAGE + "#" * 1_000_000, "1 MB"),
    "flow nesting": ("x-a: " + "[" * 100_000, "30 levels"),
    "block nesting": ("x-a:\n" + "- " * 100_000, "30 levels"),
    "nesting by alias": (anchor_chain("x", length=40, aliases_per_list=1), "30 levels"),
    "values by alias": (anchor_chain("x", length=25, aliases_per_list=2), "200,000 values"),
    "text by alias": (anchor_chain("x" * 100_000, length=25, aliases_per_list=2), "10 MB"),
    "stages": ("stages: {" + numbered(1001, "s{}: {run: x}") + "}", "1,000 stages"),
    "cells": (STAGE + "    matrix: {" + numbered(50, "A{}: [1, 2, 3]") + "}", "1,000 stages"),
    "values by matrix": (STAGE + f"    matrix: {{A: [{numbered(1000)}]}}\n    junit: [{numbered(201)}]", "200,000"),
    "text by matrix": (f"stages: {{a: {{run: {'x' * 20_000}, matrix: {{A: [{numbered(1000)}]}}}}}}", "10 MB"),
    "cell name": (STAGE + f"    matrix: {{A: {'x' * 119}}}", "120 characters"),
    "condition terms": (STAGE + "    when: " + " or ".join(["tag"] * 101), "200 terms"),
    "condition length": (STAGE + f"    when: tag == '{'x' * 2000}'", "2,000 characters"),
    "wildcards": (STAGE + f"    when: changed('{'*a' * 7}')", "6 wildcards"),
    "variable": (STAGE + f"    env: {{A: {'x' * 100_001}}}", "100,000 bytes"),
    "parameters": (STAGE + "parameters: {" + numbered(101, "P{}: {type: string}") + "}", "100 entries"),
    "choices": (STAGE + f"parameters: {{P: {{type: choice, choices: [{numbered(201)}]}}}}", "200 choices"),
    "schedules": (STAGE + "schedules: [" + numbered(51, "{cron: {} 0 * * *}") + "]", "50 entries"),
    "secrets": (STAGE + "    secrets: {" + numbered(51, "S{}: id") + "}", "50 entries"),
}


@pytest.mark.parametrize("name", OVER)
def test_what_is_over_a_limit_is_refused_by_name(config, name):
    text, limit = OVER[name]
    problem = config.problem(text)
    assert "limit of" in problem and limit in problem


def test_a_chain_of_exactly_1000_stages_loads(config):
    chain = "".join(f"  s{n}: {{run: x, needs: s{n + 1}}}\n" for n in range(999))
    assert len(config.load(f"stages:\n{chain}  s999: {{run: x}}").stages) == 1000


@pytest.mark.parametrize(
    "text",
    [
        STAGE + numbered(500, "    key{}: x", "\n"),
        STAGE + f"    needs: [{numbered(500)}]",
        STAGE + "    env: {" + numbered(500, "V{}: '${NO}'") + "}",
        "stages: {" + numbered(200, "s{}: {run: x, needs: s{}}") + "}",
    ],
    ids=["keys", "needs", "placeholders", "cycles"],
)
def test_the_report_stops_after_100_problems_and_says_so(config, text):
    assert config.problems(text)[100:] == ["stopped after 100 mistakes; there are more"]


def test_the_right_name_is_suggested_among_many(config):
    stages = numbered(300, "stage{}: {run: x}")
    assert "Did you mean 'stage250'?" in config.problem(f"stages: {{{stages}, z: {{run: x, needs: stoge250}}}}")
