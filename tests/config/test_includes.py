"""`include`: which files are merged, in which order, and what is said when one cannot be had."""

import os
import re

import pytest
import yaml

import ci_lib
from ci_lib.config.loading import load_layers
from ci_lib.results.base import Layer
from tests.support.project import ROOT

STAGES = "stages: {a: {run+: own}}\n"


def write(config, name, text):
    path = config.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def appending(word, include="[]"):
    return f"include: {include}\nstages: {{a: {{run+: {word}}}}}\n"


def test_a_file_lies_over_what_it_includes_and_a_later_include_over_an_earlier(config):
    write(config, "one.yaml", "name: one\nstages: {a: {run: one, agent: one, timeout: 1h}, gone: {run: x}}")
    write(config, "two.yaml", "stages: {a: {agent: two, timeout: 2h}}")
    write(config, "empty.yaml", "# Nothing yet.")

    pipeline = config.load("include: [one.yaml, empty.yaml, two.yaml]\nstages: {a: {timeout: 3h}, gone: null}")

    assert (pipeline.name, pipeline.stages) == ("project", {"a": ci_lib.Stage(run="one", agent="two", timeout="3h")})


def test_a_file_is_merged_once_however_many_ways_lead_to_it(config):
    write(config, "ci/base.yaml", appending("base"))
    (config.root / "link.yaml").symlink_to("ci/base.yaml")
    write(config, "ci/left.yaml", appending("left", "ci/base.yaml"))
    write(config, "ci/right.yaml", appending("right", "[./ci/base.yaml, link.yaml]"))
    write(config, "ci/site.yaml", appending("site", "ci.yaml"))

    pipeline = config.load(appending("own", "[ci/left.yaml, ci/right.yaml]"), appending("overlay", "ci/site.yaml"))

    assert pipeline.stages["a"].run == ["base", "left", "right", "own", "site", "overlay"]
    assert {"ci/base.yaml", "link.yaml", "ci/left.yaml", "ci/site.yaml"} < set(pipeline.origin.included_files)


def test_every_file_counts_its_includes_from_root(config):
    write(config, "p/ci/one.yaml", appending("one", "[//shared/two.yaml]"))
    write(config, "shared/two.yaml", appending("two", "ci/three.yaml"))
    write(config, "p/ci/three.yaml", appending("three"))
    write(config, "p/four.yaml", appending("four"))
    write(config, "p/ci.yaml", "version: 1\nname: p\nroot: p\ninclude: ci/one.yaml")

    pipeline = load_layers(config.root, [Layer(path="p/ci.yaml"), Layer(text=appending("embedded", "four.yaml"))])

    assert pipeline.stages["a"].run == ["three", "two", "one", "four", "embedded"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages:\n  a: {instal: x}", "ci/more.yaml:2:7: unknown key 'instal' in stage 'a'. Did you mean 'install'?"),
        ("stages:\n  a: {needs: b}", "ci/more.yaml:2:14: unknown stage 'b'"),
        ("stages:\n  b:", "ci/more.yaml:2:3: 'b' in stages has no value"),
        ("stages:\n\ta: {}", "ci/more.yaml:2:1: not valid YAML"),
        ("x-a: 1\nx-a: 2", "ci/more.yaml:2:1: duplicate key 'x-a'"),
        ("- run: x", "ci/more.yaml:1:1: expected a mapping"),
        ("includ: x.yaml", "ci/more.yaml:1:1: unknown key 'includ'. Did you mean 'include'?"),
        ("root: other", "ci/more.yaml:1:7: an included file cannot change 'root'"),
        ("\ninclude: absent.yaml", "ci/more.yaml:2:10: cannot include 'absent.yaml'"),
        ("include: ci/more.yaml", "ci/more.yaml:1:10: cannot include 'ci/more.yaml': the includes are circular"),
        ("include: ci.yaml", "the includes are circular: ci.yaml -> ci/more.yaml -> ci.yaml"),
    ],
)
def test_a_mistake_in_an_included_file_is_placed_there(config, text, message):
    write(config, "ci/more.yaml", text)
    assert message in config.problem(f"include: ci/more.yaml\n{STAGES}")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("ci/mroe.yaml", "the checkout has no file 'ci/mroe.yaml'. Did you mean 'more.yaml'?"),
        ("more.yaml", "Paths count from the top of the checkout."),
        ("ci/*.yaml", "without wildcards"),
        ("x" * 300, "the checkout has no file"),
        ("loop.yaml", "the checkout has no file"),
        ("ci", "it is not a file"),
        ("pipe.yaml", "it is not a file"),
        ("../outside/more.yaml", "outside the checkout"),
        ("//../outside/more.yaml", "outside the checkout"),
        ("OUTSIDE/more.yaml", "outside the checkout"),
        ("//OUTSIDE/more.yaml", "outside the checkout"),
        ("file-link.yaml", "a symbolic link leads from there to outside the checkout"),
        ("folder-link/more.yaml", "a symbolic link leads from there to outside the checkout"),
        (".git/config", "git's own files"),
        ("git-link.yaml", "git's own files"),
        ("{file: a}", "'include' takes the path of a file"),
        ('"a\\0"', "'include' takes the path of a file"),
        ('""', "'include' takes the path of a file"),
    ],
    ids=lambda text: text[:30],
)
def test_a_file_that_cannot_be_had_is_refused_at_its_entry(config, tmp_path, entry, message):
    write(config, "outside/more.yaml", STAGES)
    config.root = tmp_path / "checkout"
    write(config, "ci/more.yaml", STAGES)
    write(config, ".git/config", STAGES)
    (config.root / "file-link.yaml").symlink_to("../outside/more.yaml")
    (config.root / "folder-link").symlink_to("../outside")
    (config.root / "git-link.yaml").symlink_to(".git/config")
    (config.root / "loop.yaml").symlink_to("loop.yaml")
    os.mkfifo(config.root / "pipe.yaml")

    problem = config.problem(f"include: [{entry.replace('OUTSIDE', str(tmp_path / 'outside'))}]")

    assert problem.startswith("ci.yaml:3:11: ")
    assert message in problem


def test_a_key_that_no_file_has_is_missing_from_the_first(config):
    write(config, "more.yaml", STAGES)
    with pytest.raises(ci_lib.ConfigError, match=r"^ci\.yaml:1:1: missing key 'name'$"):
        config.load_raw("version: 1\ninclude: more.yaml")


def test_a_message_names_the_file_as_the_shell_would_find_it(project, monkeypatch):
    project.write("p/ci.yaml", f"version: 1\nname: p\nroot: p\ninclude: [ci/a.yaml, //shared/b.yaml]\n{STAGES}")
    project.write("p/ci/a.yaml", "nmae: a")
    project.write("shared/b.yaml", "stagse: b")
    monkeypatch.chdir(project.root / "p")

    with pytest.raises(ci_lib.ConfigError) as caught:
        ci_lib.load()

    assert {problem.position.file for problem in caught.value.problems} == {"ci/a.yaml", "../shared/b.yaml"}


@pytest.mark.parametrize(
    ("path", "is_checked_out"),
    [
        ("projects/p/ci/x.yaml", True),
        ("shared/ci/deep/x.yaml", True),
        ("shared/x.yaml", True),
        ("projects/x.yaml", True),
        ("x.yaml", True),
        ("projects/p2/x.yaml", False),
        ("shared/other/x.yaml", False),
    ],
)
def test_an_included_file_must_be_in_a_sparse_checkout(config, path, is_checked_out):
    write(config, path, STAGES)
    (config.root / "link.yaml").symlink_to(path)
    for entry in path, "link.yaml":
        text = f"root: projects/p\nsparse: shared/ci\ninclude: //{entry}"
        if is_checked_out:
            assert config.load(text).stages
        else:
            assert config.problem(text).startswith(f"ci.yaml:5:10: agents would not have {path}")


def test_includes_nest_as_deep_as_the_limit_and_no_deeper(config):
    for level in range(1, 11):
        write(config, f"{level}.yaml", f"include: [{level + 1}.yaml, {level + 1}.yaml, {level + 1}.yaml]")
    write(config, "11.yaml", STAGES)

    assert config.load("include: 2.yaml").stages
    assert re.match(r"10\.yaml:1:11: .* limit of 10 levels", config.problem("include: 1.yaml"))


def test_too_many_includes_and_too_much_in_total_are_refused_once(config):
    write(config, "small.yaml", STAGES)
    assert "limit of 200 includes" in config.problem(f"include: [{', '.join(['small.yaml'] * 5000)}]")

    for name in "abc":
        write(config, f"{name}.yaml", f"x-text: &text {'x' * 100_000}\nx-more: [{', '.join(['*text'] * 60)}]")
    problem = config.problem("include: [a.yaml, b.yaml, c.yaml]")
    assert re.match(r"ci\.yaml:3:19: .* the files together are over the limit of .* 10 MB", problem)


def test_the_pre_commit_hook_sees_included_files():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    for path in "ci/benchmarks.yaml", "projects/p/ci/stages.yml", "projects/p/ci.yaml":
        assert re.search(hook["files"], path)
