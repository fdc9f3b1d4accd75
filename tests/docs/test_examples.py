"""The manual's examples, loaded and run."""

import importlib.util
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest
import yaml

import ci_lib
from ci_lib.cli import cli
from ci_lib.config import document
from ci_lib.templates.starters import write_template
from tests.docs.pages import PAGES, blocks, every_block
from tests.support.parts import missing, require_program
from tests.support.profiler import Profiler
from tests.support.project import ROOT, Project, statuses
from tests.support.rest.state import Run

YAML = {name: text for name, text in every_block("yaml").items() if not text.startswith("# .pre-commit")}
PYTHON = every_block("python")
TUTORIAL = ("docs/tutorial/first-pipeline.md", "docs/tutorial/jenkins.md")
TEMPLATES_FOLDER = "docs/how-to/templates/"
GPU_GUIDE = "docs/how-to/use-gpus.md"
# An example that starts with one of these comments is an overlay of the example that is named here.
OVERLAID_EXAMPLES = {"# site.yaml": "docs/reference/configuration.md:1", "# no-gpu.yaml": f"{GPU_GUIDE}:1"}
# These examples make up one configuration. Each starts with a comment that names its file.
COMPOSED_FILES = {
    text.splitlines()[0]: text
    for text in blocks("docs/how-to/compose-a-configuration.md", "yaml")
    if text.startswith("# ")
}
GIT_IDENTITY = {
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


def as_whole_file(fragment):
    """Return a valid ci.yaml that holds the example, which may be a part of a benchmark, of a stage or of a file."""
    data = document.parse(fragment, "example.yaml").root.plain()
    if "format" in data:
        data = {"benchmarks": {"example": {"run": "true", **data}}}
    if data.keys() <= ci_lib.Stage.model_fields.keys():
        data = {"stages": {"example": {"run": "true", **data}}}
    split_by = data.get("perf", {}).get("split_by", [])
    if isinstance(split_by, str):
        split_by = [split_by]
    parameters = {name: {"type": "string"} for name in split_by}
    skeleton = {"version": 1, "name": "example", "parameters": parameters, "stages": {"a": {"run": "true"}}}
    return yaml.safe_dump({**skeleton, **data}, sort_keys=False)


def write_example(project, text):
    """Write the files that a YAML example needs, and return their paths in the order in which to load them."""
    first_line = text.splitlines()[0]
    if first_line.startswith("# overlay of "):
        write_template(first_line.removeprefix("# overlay of "), project.root)
    elif first_line in COMPOSED_FILES:
        for comment, content in COMPOSED_FILES.items():
            project.write(comment.removeprefix("# "), content)
        return [project.root / "ci.yaml"]
    elif first_line in OVERLAID_EXAMPLES:
        project.write("ci.yaml", as_whole_file(YAML[OVERLAID_EXAMPLES[first_line]]))
    else:
        return [project.write("ci.yaml", as_whole_file(text))]
    return [project.root / "ci.yaml", project.write("overlay.yaml", text)]


@pytest.mark.parametrize("name", YAML)
def test_each_yaml_example_loads_and_gives_a_jenkinsfile(project, name):
    paths = write_example(project, YAML[name])

    assert "def stages" in ci_lib.render_jenkinsfile(ci_lib.load(*paths))


@pytest.mark.parametrize("name", PYTHON)
def test_each_python_example_runs(project, monkeypatch, name):
    monkeypatch.chdir(project.root)
    assert "assert" in PYTHON[name]
    exec(PYTHON[name], {})


def test_the_python_examples_pass_strict_mypy(tmp_path):
    if importlib.util.find_spec("mypy") is None:
        missing("mypy is not installed")
    paths = []
    for number, text in enumerate(PYTHON.values()):
        path = tmp_path / f"example_{number}.py"
        path.write_text(text)
        paths.append(path)

    # ci_lib's own code is the business of `make lint`. Here it only supplies the types.
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path / 'cache'}"]
    done = subprocess.run([sys.executable, "-m", "mypy", *options, *paths], cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def commands_in(page, language="sh"):
    """Return the arguments of each call of ci-lib in the page's code blocks of that language."""
    script = "".join(blocks(page, language)).replace("\\\n", " ")
    commands = []
    for line in script.splitlines():
        if "ci-lib " not in line:
            continue
        words = shlex.split(line, comments=True)
        if words[:1] == ["ci-lib"]:
            commands.append(words[1:])
    return commands


@pytest.mark.parametrize("page", PAGES)
def test_each_command_and_option_that_a_page_names_exists(page):
    prose = re.sub(r"(?s)```.*?```", "", PAGES[page])
    inline = [text.split()[1:] for text in re.findall(r"`([^`]*)`", prose) if text.startswith("ci-lib ")]
    for words in [*inline, *commands_in(page), *commands_in(page, "bash")]:
        command = cli
        for word in (word.strip("[]…") for word in words):
            if word.startswith("-") and word != "-":
                assert any(word.partition("=")[0] in option.opts for option in command.params), words
            elif isinstance(command, click.Group) and word and not word.endswith(".yaml"):
                assert word in command.commands, words
                command = command.commands[word]


def test_the_tutorial_works_as_written(tmp_path, monkeypatch, jenkins_server):
    require_program("cmake")
    for name, value in {**GIT_IDENTITY, **jenkins_server.variables, "CI_LIB_RUNTIME": "host"}.items():
        monkeypatch.setenv(name, value)

    script = "".join(block for page in TUTORIAL for block in blocks(page, "sh"))
    done = subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"(?m)^build +cached ", done.stdout)
    assert statuses(Project(tmp_path / "saxpy").result())["perf"] == "passed"
    assert "job/libraries/job/saxpy/" in done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if page.startswith(TEMPLATES_FOLDER)])
def test_a_templates_commands_name_its_own_stages_and_parameters(project, page):
    """tests/templates runs the stages; here `plan` stands for `run`."""
    name = page.split("/")[-1].removesuffix(".md")
    assert project.cli("init", "--template", name).returncode == 0
    for words in commands_in(page):
        for overlay in (word for word in words if word.endswith(".yaml") and word != "ci.yaml"):
            text = next(text for text in blocks(page, "yaml") if text.startswith("# overlay of"))
            words[words.index(overlay)] = project.write("overlay.yaml", text)
        if {"run", "plan", "check", "generate"} & set(words):
            kept = re.sub(
                r" (--out|-j|--packages-from|--benchmark) \S+| --skip-missing-gpu| &$", "", shlex.join(map(str, words))
            )
            done = project.cli(*["plan" if word == "run" else word for word in shlex.split(kept) if word != "&"])
            assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_a_gpu_stage_runs_behind_the_stand_in_of_the_gpu_guide(project, request, runtime):
    write_example(project, blocks(GPU_GUIDE, "yaml")[-1])
    (project.root / "overlay.yaml").rename(project.root / "no-gpu.yaml")
    project.write("ci/test.sh", "#!/bin/sh\necho the script ran\n").chmod(0o755)
    if runtime == "docker":
        pipeline = yaml.safe_load((project.root / "ci.yaml").read_text())
        pipeline["stages"]["test"].update(image=request.getfixturevalue("image"), container={"network": "none"})
        project.write("ci.yaml", yaml.safe_dump(pipeline))
    script = f"export CI_LIB_RUNTIME={runtime}\n" + blocks(GPU_GUIDE, "sh")[-1] + blocks(GPU_GUIDE, "bash")[-1]

    done = subprocess.run(["bash", "-e", "-c", script], cwd=project.root, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "the script ran" in project.log("test")


PARAMETERISED = """<flow-definition><properties><hudson.model.ParametersDefinitionProperty><parameterDefinitions>
<hudson.model.BooleanParameterDefinition><name>RUN_FULL_QA</name></hudson.model.BooleanParameterDefinition>
</parameterDefinitions></hudson.model.ParametersDefinitionProperty></properties></flow-definition>"""
PAGES_WITH_OWN_TESTS = (*TUTORIAL, TEMPLATES_FOLDER, "README.md", "examples/")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_in(page) and not page.startswith(PAGES_WITH_OWN_TESTS)]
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
    for words in commands_in(page):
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
    (example,) = (yaml.safe_load(text) for text in blocks("docs/tutorial/jenkins.md", "yaml"))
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
