"""A test that an edit breaks is never excused, however well its dependency is hidden."""

from tests.impact.breakages import BREAKAGES, BREAKAGES_OF_ALL, HELPER
from tests.support.selection import CMAKE_START, record_main, require_build_tools, selecting_stages
from tests.support.suites import verdicts


def write_cases(project, breakages, *, is_broken):
    for name, breakage in breakages.items():
        for file_name, text in breakage.files(name, is_broken=is_broken).items():
            project.write(file_name, text)


def start_project(project, breakages):
    require_build_tools()
    write_cases(project, breakages, is_broken=False)
    project.write("bystander.c", HELPER)
    bystander = "add_executable(bystander bystander.c)\nadd_test(NAME bystander COMMAND bystander)\n"
    project.write(
        "CMakeLists.txt", CMAKE_START + bystander + "".join(f"add_subdirectory({name})\n" for name in breakages)
    )
    record_main(project.configure(selecting_stages()))
    assert [name for name, status in verdicts(project, "test").items() if status != "passed"] == []


def test_each_broken_test_runs_and_no_other(project):
    start_project(project, BREAKAGES)

    write_cases(project, BREAKAGES, is_broken=True)
    project.run()

    statuses = verdicts(project, "test")
    assert [name for name in BREAKAGES if not statuses[name].startswith("failed")] == []
    assert statuses["bystander"] == "unchanged"


def test_a_file_that_nothing_ties_to_a_test_counts_for_all(project):
    start_project(project, BREAKAGES_OF_ALL)

    for name, breakage in BREAKAGES_OF_ALL.items():
        write_cases(project, {name: breakage}, is_broken=True)
        project.run()
        assert verdicts(project, "test")[name].startswith("failed"), name
        project.git("checkout", "--", ".")
