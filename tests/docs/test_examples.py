"""The manual's examples, loaded and run."""

import re
import shlex
import shutil
import subprocess

import click
import pytest
import yaml

import ci_lib
from ci_lib.cli import cli
from ci_lib.templates.starters import write_template
from tests.docs.pages import PAGES, blocks, every_block
from tests.support.parts import require_program
from tests.support.profiler import Profiler
from tests.support.project import ROOT, Project, statuses
from tests.support.rest.state import Run

YAML = {name: text for name, text in every_block("yaml").items() if not text.startswith("# .pre-commit")}
PYTHON = every_block("python")
IDENTITY = {f"GIT_{who}_{what}": "test@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def completed(data):
    """A fragment of a benchmark, of a stage or of a file, as a whole file."""
    if "format" in data:
        data = {"benchmarks": {"example": {"run": "true", **data}}}
    if data.keys() <= ci_lib.Stage.model_fields.keys():
        data = {"stages": {"example": {"run": "true", **data}}}
    split_by = data.get("perf", {}).get("split_by", [])
    parameters = {name: {"type": "string"} for name in ([split_by] if isinstance(split_by, str) else split_by)}
    return {"version": 1, "name": "example", "parameters": parameters, "stages": {"a": {"run": "true"}}, **data}


@pytest.mark.parametrize("name", YAML)
def test_each_yaml_example_loads_and_gives_a_jenkinsfile(project, name):
    text = YAML[name]
    if found := re.match(r"# overlay of (\w+)", text):
        write_template(found[1], project.root)
    elif text.startswith("# site.yaml"):
        project.write("ci.yaml", YAML["docs/configuration.md:1"])
    else:
        project.write("ci.yaml", yaml.safe_dump(completed(yaml.load(text, yaml.BaseLoader)), sort_keys=False))
        text = None
    paths = [project.root / "ci.yaml", *([project.write("overlay.yaml", text)] if text else [])]

    assert "def stages" in ci_lib.render_jenkinsfile(ci_lib.load(*paths))


@pytest.mark.parametrize("name", PYTHON)
def test_each_python_example_runs(project, tmp_path, monkeypatch, name):
    monkeypatch.chdir(project.root)
    assert "assert" in PYTHON[name]
    exec(PYTHON[name], {"tmp_path": tmp_path, "checkout": project.root})


def commands_in(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines() if "ci-lib " in line)
    return [words[1:] for words in lines if words[:1] == ["ci-lib"]]


@pytest.mark.parametrize("page", PAGES)
def test_each_command_and_option_that_a_page_names_exists(page):
    prose = re.sub(r"(?s)```.*?```", "", PAGES[page])
    inline = [text.split()[1:] for text in re.findall(r"`([^`]*)`", prose) if text.startswith("ci-lib ")]
    for words in [*inline, *(words for block in blocks(page, "sh") for words in commands_in(block))]:
        command = cli
        for word in (word.strip("[]…") for word in words):
            if word.startswith("-") and word != "-":
                assert any(word.partition("=")[0] in each.opts for each in command.params), words
            elif isinstance(command, click.Group) and word and not word.endswith(".yaml"):
                assert word in command.commands, words
                command = command.commands[word]


def test_the_tutorial_works_as_written(tmp_path, monkeypatch, jenkins_server):
    require_program("cmake")
    for name, value in {**IDENTITY, **jenkins_server.variables, "CI_LIB_RUNTIME": "host"}.items():
        monkeypatch.setenv(name, value)

    script = "".join(blocks("docs/tutorial.md", "sh"))
    done = subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"(?m)^build +cached ", done.stdout)
    assert statuses(Project(tmp_path / "saxpy").result())["perf"] == "passed"
    assert "job/libraries/job/saxpy/" in done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith("docs/templates/")])
def test_a_templates_commands_name_its_own_stages_and_parameters(project, page):
    """tests/templates runs the stages; here `plan` stands for `run`."""
    name = page.split("/")[-1].removesuffix(".md")
    assert project.cli("init", "--template", name).returncode == 0
    for words in (words for block in blocks(page, "sh") for words in commands_in(block)):
        for overlay in (word for word in words if word.endswith(".yaml") and word != "ci.yaml"):
            text = next(text for text in blocks(page, "yaml") if text.startswith("# overlay of"))
            words[words.index(overlay)] = project.write("overlay.yaml", text)
        if {"run", "plan", "check", "generate"} & set(words):
            kept = re.sub(
                r" (--out|-j|--packages-from|--benchmark) \S+| --skip-missing-gpu| &$", "", shlex.join(map(str, words))
            )
            done = project.cli(*["plan" if word == "run" else word for word in shlex.split(kept) if word != "&"])
            assert done.returncode == 0, done.stdout


PARAMETERISED = """<flow-definition><properties><hudson.model.ParametersDefinitionProperty><parameterDefinitions>
<hudson.model.BooleanParameterDefinition><name>RUN_FULL_QA</name></hudson.model.BooleanParameterDefinition>
</parameterDefinitions></hudson.model.ParametersDefinitionProperty></properties></flow-definition>"""
OWN_TESTS = ("docs/tutorial.md", "docs/templates/", "README.md", "examples/")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if not p.startswith(OWN_TESTS) and any(map(commands_in, blocks(p, "sh")))]
)
def test_each_command_of_a_page_runs(project, tmp_path, page, jenkins_server):
    stages = {
        "test": {"matrix": {"ARCH": ["gfx90a"]}, "run": "true"},
        "perf": {"benchmarks": {"gemm": Profiler(tmp_path / "profiler").benchmark("a")}},
    }
    keys = {"parameters": {"ROCM": {"type": "string"}, "RUN_FULL_QA": {"type": "boolean"}}}
    project.configure(stages, jenkins={"repository": "https://git.example.com/project.git"}, **keys)
    project.cli("generate")
    project.commit()
    folder = project.run(out=tmp_path / "earlier").folder
    for words in (words for block in blocks(page, "sh") for words in commands_in(block)):
        words = [str(tmp_path / "out") if word.startswith("/tmp/") else word for word in words]
        if words[0] == "replay":  # tests/local/test_replay.py follows such a link
            words[1:2] = [folder, "test"]
        if words[:2] == ["jenkins", "build"]:  # what the scan that `sync` starts would find
            branch = jenkins_server.job("project/main", PARAMETERISED)
            artifacts = {"run.json": (folder / "run.json").read_bytes(), "logs/test.gfx90a.log": b"", "a.deb": b""}
            branch.script = lambda _, artifacts=artifacts: Run(artifacts=artifacts, number=12)
        done = project.cli(*words, **jenkins_server.variables)
        assert done.returncode == 0, (words, done.stdout)


def test_the_pre_commit_hook_stops_a_stale_jenkinsfile(project, tmp_path, monkeypatch):
    (example,) = (yaml.safe_load(text) for text in blocks("docs/tutorial.md", "yaml"))
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert example["repos"][0]["hooks"] == [{"id": hook["id"]}]
    # With the ci-lib that is installed here, in place of one that pre-commit would install.
    local = {"repos": [{"repo": "local", "hooks": [{**hook, "language": "system"}]}]}
    project.write(".pre-commit-config.yaml", yaml.safe_dump(local))
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))

    def hook_passes():
        project.git("add", "--all")
        return (
            subprocess.run([shutil.which("pre-commit"), "run"], cwd=project.root, capture_output=True).returncode == 0
        )

    project.configure({"a": {"run": "true"}}).cli("generate")
    assert hook_passes()
    project.configure({"b": {"run": "true"}})
    assert not hook_passes()
