import shlex
import subprocess

import pytest


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ci-lib rep", ["replay"]),
        ("ci-lib run te", ["test", "test.a", "test.b"]),
        ("ci-lib -f other.yaml shell ''", ["elsewhere"]),
        ("ci-lib plan -p F", ["FULL=true", "FULL=false"]),
        ("ci-lib init --template c", ["ck", "cmake"]),
        ("ci-lib run -f broken.yaml ''", []),
    ],
)
def test_bash_completes_commands_stages_and_parameters(project, line, offered):
    project.configure({"test": {"matrix": {"A": ["a", "b"]}, "run": "true"}}, parameters={"FULL": {"type": "boolean"}})
    project.write("other.yaml", "{version: 1, name: x, stages: {elsewhere: {run: 'true'}}}")
    project.write("broken.yaml", "stages: [")
    last_word_index = len(shlex.split(line)) - 1
    script = f"""
        eval "$(ci-lib completion bash)"
        COMP_WORDS=({line})
        COMP_CWORD={last_word_index}
        _ci_lib_completion ci-lib
        echo "${{COMPREPLY[@]}}"
    """

    done = subprocess.run(["bash", "-c", script], cwd=project.root, capture_output=True, text=True)

    assert (done.stdout.split(), done.stderr) == (offered, "")
