"""Reading what a stage's scripts name."""

import pytest

from ci_lib.cache.scripts import commands_in, read_stage_scripts
from tests.support.staging import plan_of


def names_in(project, script):
    project.configure({"a": {"run": script}})
    return read_stage_scripts(plan_of(project).jobs["a"], project.root)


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
    names = names_in(project, 'OWN=1; CC=${CC:-gcc}; for x in a; do echo "$OWN $x ${OTHER}"; done')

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
