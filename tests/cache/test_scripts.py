"""Reading what a stage's scripts name."""

import pytest

from ci_lib.cache.scripts import read_steps
from ci_lib.cache.shell_text import commands_in
from tests.support.staging import plan_of


def names_in(project, script):
    project.configure({"a": {"run": script}})
    return read_steps(plan_of(project).jobs["a"], project.root)


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("a x | b && c; d &\ne", "a b c d e"),
        ("X=1 timeout 5 env -i a > out 2>&1", "a"),
        ("> out a", "a"),
        ("a \"b; c\" 'd | e' # f; g", "a"),
        ('a "x $(b "y") `c`"', "a b c"),
        ("if a; then b; else c; fi", "a b c"),
        ("a \\\n  b", "a"),
        ("bash -e x.sh", "x.sh"),
        ("a $((1 + 2)) <(b)", "a b"),
    ],
)
def test_a_command_is_found_wherever_the_shell_would_run_one(script, commands):
    assert set(commands_in(script)) == set(commands.split())


def test_a_variable_that_the_script_sets_is_not_inherited_unless_it_is_its_own_default(project):
    names = names_in(project, 'export A=1 OWN=1; CC=${CC:-gcc}; for x in a; do echo "$OWN $x ${OTHER}"; done')

    assert names.variables == {"CC", "OTHER"}


@pytest.mark.parametrize("script", ["cd sub && sh build.sh", "make -C sub", "cmake -S sub -B out"])
def test_what_a_tool_reads_in_another_folder_is_followed(project, script):
    project.write("sub/build.sh", "echo $SDK")
    project.write("sub/Makefile", "all:\n\techo ${SDK}")
    project.write("sub/CMakeLists.txt", "set(KIT $ENV{SDK} ${OWN})")

    assert names_in(project, script).variables == {"SDK"}


def test_scripts_of_the_checkout_are_followed_and_other_files_are_not(project):
    project.write("ci/build.sh", '. "$HERE/common.sh"\ncat README')
    project.write("ci/common.sh", "nvcc $DEEP")
    project.write("README", "Run: gcc $NEVER")

    names = names_in(project, "bash ci/build.sh")

    assert "nvcc" in names.commands
    assert names.variables == {"HERE", "DEEP"}


@pytest.mark.parametrize(
    "script",
    [
        'if [ -z "$MODE" ]; then MODE=fast; fi',
        "[ -e x ] && MODE=fast; echo $MODE",
        "if x; then\n  MODE=1\nfi\necho $MODE",
    ],
)
def test_a_variable_that_the_script_sets_only_sometimes_is_inherited(project, script):
    assert names_in(project, script).variables == {"MODE"}


@pytest.mark.parametrize(
    ("script", "questions"),
    [
        ("git show -s --format=%s", "history"),
        ("git -C . tag --points-at", "history"),
        ("python3 -c \"run(['git', 'describe'])\"", "history"),
        ("git branch --show-current", "branch"),
        ("git diff --name-only main...", "history base"),
        ("git ls-files log.txt tools/tag; git diff --exit-code; git rev-parse --show-toplevel", ""),
    ],
)
def test_what_a_script_asks_git_is_told_apart(project, script, questions):
    asked = vars(names_in(project, script).git_questions)

    assert {question for question, is_asked in asked.items() if is_asked} == set(questions.split())
