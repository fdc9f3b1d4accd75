"""Which tests a change selects, through whole pipelines with real CMake, Ninja and GCC."""

import pytest

from ci_lib.local.runner import LocalRunOptions, plan_run, run_plan
from ci_lib.logs.listener import Listener
from tests.support.project import statuses
from tests.support.selection import (
    append,
    record_main,
    require_build_tools,
    selected_tests,
    selecting_stages,
    write_sources,
)
from tests.support.suites import fake_gpus, results_by_id

ALL = {"gemm", "conv", "plain"}


@pytest.fixture
def sample(project):
    require_build_tools()
    write_sources(project)
    return project.configure(selecting_stages())


def test_a_change_builds_and_runs_only_what_it_reaches_and_says_why(sample):
    main = record_main(sample)
    assert main.stages["build"].selection.reason_for_all == "this is a build of the main branch"
    sample.write("include/gemm.h", "#define RESULT 1\n")
    run = sample.run()

    summary = run.stages["build"].selection
    assert str(summary) == "1 of 3 tests, 2 of 5 compilations"
    assert (summary.widest_file, summary.widest_file_tests) == ("include/gemm.h", 1)
    assert sample.log("build").count("Building C object") == 2
    assert "scanned 1 sources, and took 4 scans from main" in sample.log("build")
    results = results_by_id(sample)
    assert (results["gemm"]["status"], results["gemm"]["why"]) == ("failed", "include/gemm.h changed")
    assert (results["conv"]["status"], results["conv"]["vouched_by"]) == ("unchanged", main.id)


def test_a_stage_with_nothing_to_run_does_not_start(sample, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 1)
    stages = selecting_stages(test={"gpu": {"vendor": "amd", "arch": "gfx942"}, "shards": 2})
    sample.configure(stages | {"release": {"needs": "test", "run": "true"}})
    append(
        sample, "CMakeLists.txt", "add_test(NAME off COMMAND false)\nset_tests_properties(off PROPERTIES DISABLED ON)\n"
    )
    record_main(sample)

    append(sample, "docs/index.md", "More.")
    append(sample, "ci.yaml", "# A comment.")
    run = sample.run()
    assert statuses(run) == {"build": "passed", "test.1of2": "cached", "test.2of2": "cached", "release": "passed"}
    assert [line["status"] for line in results_by_id(sample).values()].count("unchanged") == 3
    assert "Building" not in sample.log("build")

    append(sample, "conv.c", "\n")
    run = sample.run()
    assert (run.status, sorted(statuses(run).values())) == ("passed", ["cached", "passed", "passed", "passed"])


def test_what_each_kind_of_edit_reaches(sample):
    append(sample, "test_plain.c", '#if __has_include("optional.h")\nint has_it;\n#endif\n')
    record_main(sample)
    edits = [
        ("conv.c", "int more;", {"conv"}),
        ("include/common.h", "\n", {"gemm", "conv"}),
        ("first/gemm.h", "#define RESULT 0\n", {"gemm"}),
        ("include/optional.h", "\n", {"plain"}),
        ("include/unused.h", "\n", set()),
        ("CMakeLists.txt", 'file(GENERATE OUTPUT gemm.pc CONTENT "Name: gemm")\n', set()),
        ("CMakeLists.txt", "target_compile_options(gemm PRIVATE -O1)\n", {"gemm"}),
        ("CMakeLists.txt", "set_tests_properties(plain PROPERTIES WILL_FAIL ON)\n", {"plain"}),
        ("CMakeLists.txt", "add_test(NAME new COMMAND test_gemm)\n", {"new"}),
        ("inputs.txt", "1\n", ALL),
    ]
    for name, text, expected in edits:
        (sample.root / name).parent.mkdir(exist_ok=True)
        append(sample, name, text)
        assert selected_tests(sample) == expected, (name, text)
        sample.git("checkout", "--", ".")
        sample.git("clean", "-fdq")


def test_the_key_data_gives_files_to_their_tests(sample):
    sample.configure(selecting_stages({"data": {"golden/**": "g*", "kernels/*.h": "plain"}}))
    sample.write("golden/a.bin", "1")
    sample.write("kernels/jit.h", "1")
    record_main(sample)
    append(sample, "kernels/jit.h", "2")
    assert selected_tests(sample) == {"plain"}
    (sample.root / "golden/a.bin").unlink()
    assert selected_tests(sample) == {"plain", "gemm"}
    assert results_by_id(sample)["gemm"]["why"].startswith("golden/a.bin went away")


def test_a_generator_counts_by_what_it_writes_whatever_it_declares(sample):
    sample.write("generate.sh", "cat $(dirname $0)/template.h > $1\n")
    sample.write("template.h", "#define GENERATED 0\n")
    append(sample, "gemm.c", '#include "generated.h"\n')
    append(
        sample,
        "CMakeLists.txt",
        """
        add_custom_command(OUTPUT generated.h COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh generated.h
            DEPENDS generate.sh)
        target_sources(gemm PRIVATE generated.h)
        target_include_directories(gemm PRIVATE ${CMAKE_BINARY_DIR})
        """,
    )
    record_main(sample)
    append(sample, "generate.sh", "# A comment.\n")
    assert selected_tests(sample) == set()
    append(sample, "template.h", "#define MORE\n")
    assert selected_tests(sample) == {"gemm"}


def test_plugins_helpers_scripts_and_fixtures_are_built_for_the_tests_that_use_them(sample):
    for name in "plugin", "helper", "tool":
        sample.write(f"{name}.c", "int main(void) { return 0; }\n")
    sample.write("uses.c", '#include <stdlib.h>\nint main(void) { return system(HELPER " && ./tool") != 0; }\n')
    sample.write("script.sh", "./profiler\n")
    append(
        sample,
        "CMakeLists.txt",
        """
        add_library(plugin MODULE plugin.c)
        add_executable(helper helper.c)
        add_executable(tool tool.c)
        add_executable(uses uses.c)
        target_compile_definitions(uses PRIVATE HELPER="$<TARGET_FILE:helper>")
        add_dependencies(uses tool)
        add_test(NAME uses COMMAND uses)
        add_test(NAME script COMMAND sh ${CMAKE_SOURCE_DIR}/script.sh)
        set_tests_properties(conv PROPERTIES FIXTURES_SETUP data)
        set_tests_properties(gemm PROPERTIES FIXTURES_REQUIRED data)
        """,
    )
    assert record_main(sample).status == "passed"
    # Nothing shows what the script uses, so every source counts for it.
    for name, expected in [
        ("helper.c", {"uses", "script"}),
        ("tool.c", {"uses", "script"}),
        ("gemm.c", {"gemm", "conv", "script"}),
        ("conv.c", {"gemm", "conv", "script"}),
        ("plugin.c", ALL | {"uses", "script"}),
    ]:
        append(sample, name, "\n")
        assert selected_tests(sample) == expected, name
        assert sample.result()["status"] == "passed"
        sample.git("checkout", "--", ".")


def test_a_test_that_installs_the_project_finds_the_programs_of_unchanged_tests(sample):
    install = "add_test(NAME installs COMMAND cmake --install . --prefix installed)"
    append(sample, "CMakeLists.txt", f"install(PROGRAMS $<TARGET_FILE:test_gemm> TYPE BIN)\n{install}\n")
    record_main(sample)
    append(sample, "conv.c", "\n")
    assert selected_tests(sample) == {"conv", "installs"}
    assert sample.result()["status"] == "passed"


def test_neither_a_flaky_nor_a_quarantined_test_is_excused(sample):
    fails_once = '#include <sys/stat.h>\nint main(void) { return mkdir("tried", 0777) == 0; }\n'
    sample.write("test_plain.c", fails_once)
    sample.write("include/gemm.h", "#define RESULT 1\n")
    quarantine = [{"test": "gemm", "reason": "It is wrong.", "until": "2999-01-01"}]
    record_main(sample.configure(selecting_stages(suite={"retries": 1, "quarantine": quarantine})))
    assert selected_tests(sample) == {"plain", "gemm"}
    assert "was flaky" in results_by_id(sample)["plain"]["why"]


def test_a_program_whose_cases_are_discovered_is_selected_as_a_whole(sample):
    lists_cases = '#include <stdio.h>\nint main(void) { return puts("Suite.\\n  First\\n  Second") < 0; }\n'
    sample.write("cases.c", lists_cases)
    append(
        sample, "CMakeLists.txt", "include(GoogleTest)\nadd_executable(cases cases.c)\ngtest_discover_tests(cases)\n"
    )
    record_main(sample)
    append(sample, "gemm.c", "\n")
    assert selected_tests(sample) == {"gemm"}
    assert set(results_by_id(sample)) == ALL | {"Suite.First", "Suite.Second"}
    append(sample, "cases.c", "\n")
    assert selected_tests(sample) == {"gemm", "Suite.First", "Suite.Second"}


def test_only_the_latest_pass_on_main_excuses_a_test(sample, tmp_path):
    trouble = tmp_path / "trouble"
    sample.write("test_plain.c", f'#include <unistd.h>\nint main(void) {{ return !access("{trouble}", F_OK); }}\n')
    append(sample, "CMakeLists.txt", "set_tests_properties(conv PROPERTIES SKIP_RETURN_CODE 0)\n")
    first = record_main(sample)
    assert selected_tests(sample) == {"conv"}

    trouble.touch()
    sample.git("checkout", "--quiet", "main")
    second = record_main(sample)
    assert [(test.id, test.vouched_by) for test in second.missed_tests] == [("plain", first.id)]
    for page in "index.html", "summary.md":
        assert "TEST SELECTION MISSED A FAILURE: plain failed" in (sample.latest / "report" / page).read_text()
    trouble.unlink()
    # A pass on a branch is no record.
    assert selected_tests(sample) == selected_tests(sample) == {"conv", "plain"}
    assert results_by_id(sample)["plain"]["why"] == f"its status in test was failed in {second.id}"


@pytest.mark.parametrize(
    "keys",
    [
        {"test": {"env": {"LEVEL": "2"}}},
        {"test": {"run": "true"}},
        {"suite": {"timeout": "1m"}},
        {"test": {"agent": "gfx90a"}},
        {"build": {"env": {"CFLAGS": "-DX"}}},
    ],
)
def test_a_change_to_either_stage_selects_every_test(sample, keys):
    record_main(sample)
    sample.configure(selecting_stages(**keys))
    assert selected_tests(sample) == ALL


def test_a_pass_on_one_architecture_does_not_vouch_for_another(sample, tmp_path, monkeypatch):
    tools = fake_gpus(tmp_path, monkeypatch, 1)
    record_main(sample.configure(selecting_stages(test={"gpu": "amd"})))
    assert selected_tests(sample) == set()
    listing = tools / "rocminfo.txt"
    listing.write_text(listing.read_text().replace("gfx942", "gfx90a"))
    assert selected_tests(sample) == ALL


def test_the_files_of_another_package_that_the_tests_install_count(sample):
    stages = selecting_stages(test={"install": "extra"})
    stages["build"]["run"].append("mkdir -p tree/opt && cp docs/index.md tree/opt")
    stages["build"]["packages"]["extra"] = {"tree": "tree"}
    record_main(sample.configure(stages))
    append(sample, "gemm.c", "\n")
    assert selected_tests(sample) == {"gemm"}
    append(sample, "docs/index.md", "More.")
    assert selected_tests(sample) == ALL


def test_steps_and_packages_that_only_main_has_cost_no_test(sample):
    stages = selecting_stages() | {"perf": {"install": "profiler", "run": "true"}}
    stages["build"]["run"] += [
        {"when": "branch == 'main'", "ninja": {"folder": "build", "targets": "profiler"}},
        {"when": "branch == 'main'", "script": "mkdir -p tree/opt && cp build/profiler tree/opt"},
    ]
    stages["build"]["packages"]["profiler"] = {"when": "branch == 'main'", "tree": "tree"}
    assert set(statuses(record_main(sample.configure(stages))).values()) == {"passed"}
    run = sample.run()
    assert statuses(run) == {"build": "passed", "test": "cached", "perf": "skipped"}
    assert run.stages["perf"].reason == "it takes the package profiler, whose condition is false"


def test_an_included_file_counts_only_by_what_it_says_about_the_stages(sample):
    sample.write("ci/more.yaml", "")
    record_main(sample.configure(selecting_stages(), include="ci/more.yaml"))
    sample.write("ci/more.yaml", "stages: {lint: {run: 'true'}}  # A remark.")
    assert selected_tests(sample) == set()


def reason_for_all(project, **options):
    assert selected_tests(project, **options) == ALL
    return project.result()["stages"]["build"]["selection"]["reason_for_all"]


def test_every_test_runs_where_selection_has_no_ground_and_the_run_says_why(sample):
    assert reason_for_all(sample) == "the main branch has left no record yet"
    record_main(sample)
    assert reason_for_all(sample, all_tests=True) == "--all-tests was given"
    sample.configure(selecting_stages() | {"release": {"fetch": "tests", "run": "true"}})
    assert reason_for_all(sample) == "release takes the package tests as a whole"
    stages = selecting_stages()
    for path in ("build/test_p*", "//build/test_p*"):
        stages["test"]["tests"]["found"] = {"runner": "programs", "path": path}
        assert sample.configure(stages).run().stages["build"].selection.reason_for_all.endswith("as a whole")


def test_a_partial_package_is_never_cached_or_taken_for_a_whole_one(sample):
    record_main(sample.configure(selecting_stages(build={"cache": True})))
    append(sample, "gemm.c", "\n")
    sample.commit()
    assert selected_tests(sample) == {"gemm"}
    partial_run = sample.latest.resolve()
    done = sample.cli("run", "test", "--packages-from", partial_run)
    assert (done.returncode, "holds only the tests that its change reached" in done.stdout) == (2, True)

    sample.git("checkout", "--quiet", "-B", "main")
    assert selected_tests(sample) == ALL
    assert statuses(sample.result())["build"] == "passed"


def test_a_cached_package_never_brings_the_fingerprints_of_other_data(sample):
    sample.write("golden.txt", "1")
    record_main(sample.configure(selecting_stages(build={"cache": {"ignore": ["golden.txt", "docs/**"]}})))
    sample.git("checkout", "--quiet", "main")
    append(sample, "docs/index.md", "More.")
    sample.commit()
    assert sample.run("build").stages["build"].status == "cached"
    sample.write("golden.txt", "2")
    sample.commit()
    assert sample.run("build").stages["build"].status == "passed"


def test_a_new_link_to_a_folder_outdates_the_scans(sample):
    sample.write("include/sub/nested.h", "")
    sample.write("elsewhere/nested.h", "")
    append(sample, "conv.c", '#include "sub/nested.h"\n')
    record_main(sample)
    (sample.root / "first").mkdir()
    (sample.root / "first/sub").symlink_to("../elsewhere")
    sample.git("checkout", "--quiet", "main")
    record_main(sample)
    append(sample, "elsewhere/nested.h", "\n")
    assert selected_tests(sample) == {"conv"}


def test_a_nightly_with_other_settings_leaves_the_scans_that_branches_use(sample):
    record_main(sample.configure(selecting_stages(), parameters={"COMPILER": {"type": "string"}}))
    sample.git("checkout", "--quiet", "main")
    plan, _ = plan_run(sample.load(), {"COMPILER": "nightly"}, (), print)
    nightly = plan.model_copy(update={"facts": plan.facts.model_copy(update={"trigger": "schedule"})})
    assert run_plan(nightly, sample.root, Listener(), LocalRunOptions()).status == "passed"

    sample.git("checkout", "--quiet", "-b", "later")
    assert selected_tests(sample) == set()
    assert "scanned 0 sources" in sample.log("build")


def test_a_source_that_cannot_be_scanned_is_built(sample):
    record_main(sample)
    (sample.root / "include/conv.h").unlink()
    reason = sample.run().stages["build"].reason
    assert (
        reason
        == "cannot build CMakeFiles/conv.dir/conv.c.o: conv.c:1:10: fatal error: conv.h: No such file or directory"
    )


def test_tests_all_builds_what_the_tests_need_and_nothing_else(sample):
    run = sample.configure(selecting_stages({"tests": "all"}, {"artifacts": "build/profiler"})).run()
    assert (run.status, run.stages["test"].tests.passed) == ("passed", 3)
    assert run.stages["build"].artifacts == (
        "artifacts/build/ninja-trace.json",
        "artifacts/build/compile-times.json.gz",
    )


def test_in_a_container_the_image_and_its_headers_count(sample, image):
    stages = selecting_stages()
    stages["build"]["run"].insert(0, "cp docs/system.h /usr/include/")
    append(sample, "conv.c", "#include <system.h>\n")
    sample.write("docs/system.h", "")
    record_main(sample.configure(stages, defaults={"image": image, "container": {"user": "root"}}))
    assert selected_tests(sample) == set()
    append(sample, "docs/system.h", "#define NEW\n")
    assert selected_tests(sample) == {"conv"}


def test_the_summaries_say_what_the_change_reached(sample):
    record_main(sample)
    append(sample, "include/gemm.h", "\n")
    sample.write("test_plain.c", "int main(void) { return 1; }\n")
    done = sample.cli("run")
    sentence = "2 of 3 tests, 3 of 5 compilations; include/gemm.h reached 1 test"
    assert "Why it ran: test_plain.c changed" in done.stdout
    assert "[include/gemm.h changed]" in sample.log("test")
    assert "<b>1 test:</b> include/gemm.h changed" in (sample.latest / "report/index.html").read_text()
    assert sentence in done.stdout
    assert sentence in (sample.latest / "report/index.html").read_text()
    assert sentence in (sample.latest / "report/summary.md").read_text()
    assert "did not run" not in (sample.latest / "report/summary.md").read_text()
    assert sample.result()["lost_test_count"] == 0


def test_a_header_that_only_the_device_pass_of_hipcc_includes_selects_its_test(project, rocm_image):
    project.write("device_only.h", "#define SCALE 1\n")
    project.write("kernel.cpp", '#ifdef __HIP_DEVICE_COMPILE__\n#include "device_only.h"\n#endif\nint main() {}\n')
    project.write("host_only.h", "")
    project.write("other.cpp", '#ifndef __HIP_DEVICE_COMPILE__\n#include "host_only.h"\n#endif\nint main() {}\n')
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(sample CXX)
        enable_testing()
        foreach(name kernel other)
            add_executable(${name} ${name}.cpp)
            add_test(NAME ${name} COMMAND ${name})
        endforeach()
        """,
    )
    stages = selecting_stages()
    stages["build"]["run"][0] = (
        "cmake -G Ninja -B build -DCMAKE_CXX_COMPILER=hipcc -DCMAKE_CXX_FLAGS=--offload-arch=gfx90a"
        " -DCMAKE_CXX_COMPILER_ID=Clang -DCMAKE_CXX_COMPILER_VERSION=15 -DCMAKE_CXX_COMPILER_FORCED=1"
    )
    assert record_main(project.configure(stages, defaults={"image": rocm_image})).status == "passed"
    append(project, "device_only.h", "#define MORE\n")
    assert selected_tests(project) == {"kernel"}
    assert results_by_id(project)["kernel"]["why"] == "device_only.h changed"
    append(project, "host_only.h", "#define MORE\n")
    assert selected_tests(project) == {"kernel", "other"}


def test_a_source_whose_code_objects_are_compressed_is_scanned_like_any_other(sample, monkeypatch):
    # With this option Clang 19 compresses the list of files too. No compiler of Debian 12's ROCm knows it.
    script = """
        #!/bin/bash
        [[ $* == *--offload-compress*--dependencies* ]] && exec > >(gzip)
        exec gcc "${@/#--offload-compress/-w}"
    """
    monkeypatch.setenv("CC", str(sample.write("clang", script, 0o755)))
    monkeypatch.setenv("CFLAGS", "--offload-compress")
    record_main(sample)
    append(sample, "include/gemm.h", "#define MORE\n")
    assert selected_tests(sample) == {"gemm"}
