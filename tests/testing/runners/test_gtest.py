"""Real GoogleTest programs, which misbehave as the variable TROUBLE says."""

import subprocess

import pytest

from tests.support.parts import missing, require_program
from tests.support.suites import results_by_id, run_suite, verdicts

SOURCE = r"""
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <unistd.h>
#include <gtest/gtest.h>

static bool has(const char* trouble) { return getenv("TROUBLE") && std::string(getenv("TROUBLE")) == trouble; }
static int started = 0;

struct Counted : testing::Test {
    static void TearDownTestSuite() { ASSERT_FALSE(has("tear-down, then crash")); }
    void SetUp() override {
        ++started;
        auto name = testing::UnitTest::GetInstance()->current_test_info()->name();
        std::ofstream(getenv("RUNS"), std::ios::app) << name << "\n";
    }
};
TEST_F(Counted, First) { printf("no newline"); }
TEST_F(Counted, Middle) {
    puts("about to start");
    fflush(stdout);
    if (has("failure")) EXPECT_EQ(1 + 1, 3);
    if (has("crash")) abort();
    if (has("exit")) exit(0);
    if (has("hang")) sleep(999);
    if (has("skip")) GTEST_SKIP() << "no card";
    if (has("failure, then skip")) { ADD_FAILURE(); GTEST_SKIP(); }
    if (has("crash at exit")) atexit(abort);
    if (has("forgery")) { puts("[       OK ] Counted.Middle (0 ms)"); fflush(stdout); exit(0); }
}
TEST_F(Counted, Last) {}
TEST_F(Counted, DISABLED_Off) {}

template <typename T> struct TypedDeathTest : testing::Test {};
TYPED_TEST_SUITE(TypedDeathTest, testing::Types<int>);
TYPED_TEST(TypedDeathTest, Dies) {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_DEATH(abort(), "");
}

struct Prepared : testing::TestWithParam<int> {
    static void SetUpTestSuite() { ASSERT_FALSE(has("suite")); }
};
TEST_P(Prepared, Works) {
    if (has("tear-down, then crash")) abort();
}
INSTANTIATE_TEST_SUITE_P(Sizes, Prepared, testing::Values(1));

struct Device : testing::Environment {
    void SetUp() override {
        if (has("no device")) GTEST_SKIP();
        ASSERT_FALSE(has("environment"));
    }
    void TearDown() override { ASSERT_FALSE(has("only together") && started > 1); }
};
struct Failing : testing::Test {
    void TestBody() override { FAIL(); }
};
int main(int argc, char** argv) {
    puts("A banner.\n  NotATest");
    testing::InitGoogleTest(&argc, argv);
    testing::AddGlobalTestEnvironment(new Device);
    if (has("silent")) delete testing::UnitTest::GetInstance()->listeners().Release(
        testing::UnitTest::GetInstance()->listeners().default_result_printer());
    if (has("odd names")) {
        std::string names[] = {"a \"b\" 'c' <i>&$(d) [e]*;", "with-dash:colon", std::string(10000, 'x')};
        for (auto& name : names)
            testing::RegisterTest("Odd", name.c_str(), nullptr, nullptr, "f", 1, [] { return new Failing; });
    }
    return RUN_ALL_TESTS();
}
"""
PASSING = {
    "cases:Counted.First": "passed",
    "cases:Counted.Middle": "passed",
    "cases:Counted.Last": "passed",
    "cases:Counted.DISABLED_Off": "skipped",
    "cases:Sizes/Prepared.Works/0": "passed",
    "cases:TypedDeathTest/0.Dies": "passed",
}
TORN_DOWN = {f"cases:Counted.{name}": "failed: no-result" for name in ("First", "Middle", "Last")}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    require_program("g++")
    path = tmp_path_factory.mktemp("gtest") / "cases"
    command = ["g++", "-x", "c++", "-", "-o", path, "-lgtest", "-pthread"]
    compiler = subprocess.run(command, input=SOURCE, text=True, capture_output=True)
    if "gtest/gtest.h: No such file" in compiler.stderr:
        missing("GoogleTest is not installed")
    assert compiler.returncode == 0, compiler.stderr
    return path


@pytest.fixture
def run(project, program, tmp_path):
    def run(trouble="", env=None, fail_on=(), **keys):
        variables = {"TROUBLE": trouble, "RUNS": str(tmp_path / "runs"), **(env or {})}
        stage = {"run": f"cp {program} .", "env": variables, "fail_on": list(fail_on)}
        return run_suite(project, stage=stage, **{"runner": "gtest", "path": "cases", "workers": 1, **keys})

    return run


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("trouble", ["", "silent"])
def test_each_case_is_a_test_whatever_the_environment_says(run, project, trouble, workers):
    hostile = {"GTEST_TOTAL_SHARDS": "2", "GTEST_SHARD_INDEX": "0", "GTEST_FILTER": "None", "GTEST_BRIEF": "1"}
    assert run(trouble, hostile, workers=workers).status == "passed"
    assert verdicts(project) == PASSING


@pytest.mark.parametrize(
    ("trouble", "verdict", "message"),
    [
        ("failure", "failed: failure", "Expected equality of these values"),
        ("crash", "failed: crash", "it crashed with SIGABRT"),
        ("exit", "failed: no-result", "its process exited with status 0 before the test had ended"),
        ("hang", "failed: timeout", "it timed out after 2s"),
        ("failure, then skip", "failed: failure", "Failed"),
    ],
)
def test_trouble_in_a_case_costs_that_case_and_each_runs_once(run, project, tmp_path, trouble, verdict, message):
    assert run(trouble, timeout="2s").reason == "1 of 6 tests failed: cases:Counted.Middle"
    assert verdicts(project) == PASSING | {"cases:Counted.Middle": verdict}
    failed = results_by_id(project)["cases:Counted.Middle"]
    assert message in failed["message"]
    assert failed["output"].startswith("about to start")
    assert (tmp_path / "runs").read_text().split() == ["First", "Middle", "Last"]


@pytest.mark.parametrize(
    ("trouble", "changes"),
    [
        ("skip", {"cases:Counted.Middle": "skipped"}),
        ("crash at exit", {"cases:Counted.Middle": "failed: crash"}),
        ("forgery", {"cases:Counted.Middle": "failed: no-result"}),
        ("tear-down, then crash", TORN_DOWN | {"cases:Sizes/Prepared.Works/0": "failed: crash"}),
        ("suite", {"cases:Sizes/Prepared.Works/0": "failed: no-result"}),
    ],
)
def test_trouble_outside_a_case_is_traced_to_the_case_that_causes_it(run, project, trouble, changes):
    run(trouble)
    assert verdicts(project) == PASSING | changes


def test_an_environment_that_fails_fails_the_cases(run, project):
    assert run("environment").tests.failed == 5
    assert 'Value of: has("environment")' in results_by_id(project)["cases:Counted.First"]["message"]


def test_an_environment_that_skips_is_no_pass(run):
    assert run("no device").reason == "suite all: all 6 tests were skipped"


def test_trouble_that_no_case_causes_alone_fails_the_suite(run, project):
    assert (
        "cases exited with status 1 outside its tests, although none of them does so alone"
        in run("only together").reason
    )
    assert verdicts(project) == PASSING


def test_a_program_whose_cases_cannot_be_listed_fails_even_if_others_are_asked_for(run, project):
    project.write("other", "#!/bin/sh\n", mode=0o755)
    project.write("broken", "#!/bin/sh\necho 'error: libhip.so not found'; exit 127\n", mode=0o755)
    run(path=["cases", "other", "broken"], include="*.First")
    results = results_by_id(project)
    assert results["cases:Counted.First"]["status"] == "passed"
    assert results["other"]["message"].endswith("it wrote no list, so it may be no GoogleTest program")
    assert results["broken"]["message"].endswith("it exited with status 127: error: libhip.so not found")


def test_fail_on_sees_the_output_of_a_program_that_announces_no_case(run, project):
    run("silent", fail_on=["about to start"])
    assert verdicts(project) == PASSING | {"cases:Counted.Middle": "failed: fail-on"}


def test_any_id_can_be_asked_for_again(run, project):
    names = ["a \"b\" 'c' <i>&$(d) [e]*;", "with-dash:colon", "x" * 10_000]
    failures = {f"cases:Odd.{name}": "failed: failure" for name in names}
    run("odd names", options={"tests": list(failures)})
    assert project.cli("run", "--failed").returncode == 1
    assert verdicts(project) == dict.fromkeys(PASSING, "not-run: not-chosen") | failures
