"""A stage that publishes, in a local run."""

import html
import json

import pytest

from ci_lib.errors import ConfigError, UsageError
from ci_lib.plan.model import BuildContext
from ci_lib.plan.planner import plan_jobs
from ci_lib.report.console import summary_lines
from ci_lib.report.summary import description
from tests.support.apt import client_of, files_in
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import statuses
from tests.support.releases import BUILD, check_out_tag, release_stages, write_sources
from tests.support.suites import write_programs

TWO_GPUS = {"matrix": {"ARCH": ["gfx90a", "gfx942"]}}


def test_the_deb_that_was_tested_is_published_with_its_provenance(project, tagged, repository, tmp_path, monkeypatch):
    fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx942"))
    monkeypatch.setenv("PATH", path_with(tmp_path / "bin"))
    commit = tagged(test={"gpu": "amd"}, pipeline={"parameters": {"FAST": {"type": "boolean"}}})

    run = project.run("release")

    [tested] = run.stages["build"].packages["gemm"]
    assert run.stages["release"].reason == "published gemm 1.2.3 to stable/main"
    assert client_of(repository).download("gemm=1.2.3") == (run.folder / tested.path).read_bytes()
    [published] = run.stages["release"].published.debs
    statement = json.loads((repository / f"{published.path}.intoto.jsonl").read_text())
    assert statement["subject"][0]["digest"] == {"sha256": tested.sha256}
    definition = statement["predicate"]["buildDefinition"]
    assert definition["resolvedDependencies"] == [{"name": "source", "digest": {"gitCommit": commit}}]
    assert definition["externalParameters"]["parameters"] == {"FAST": False}
    build, test = statement["predicate"]["runDetails"]["byproducts"]
    assert (build["name"], test["name"]) == ("build", "test")
    assert (test["annotations"]["installedThisDeb"], test["annotations"]["tests"]["passed"]) == (True, 2)
    assert [gpu["arch"] for gpu in test["annotations"]["gpus"]] == ["gfx942"]


def test_a_clean_container_installs_and_then_upgrades_and_refuses_a_changed_byte(
    project, served_repository, apt_key, docker, image, request
):
    write_sources(project)
    project.configure(release_stages(served_repository.keys), defaults={"image": image})
    check_out_tag(project, "v1.0.0-rc1")
    assert project.run("release").exit_code == 0
    container = docker.containers.run(image, ["sleep", "600"], detach=True, network_mode="host", init=True)
    request.addfinalizer(lambda: container.remove(force=True))

    def in_container(script):
        sources = served_repository.read("stable.sources").decode()
        environment = {"SOURCES": sources, "DEBIAN_FRONTEND": "noninteractive", "no_proxy": "127.0.0.1"}
        status, output = container.exec_run(["bash", "-ec", script], environment=environment)
        return status, output.decode()

    show = "dpkg-query --show gemm; cat /usr/share/gemm/kernel"
    update = "apt-get update --error-on=any"
    set_up = 'cd /etc/apt; rm -f sources.list sources.list.d/*; echo "$SOURCES" > sources.list.d/gemm.sources'
    assert in_container(f"{set_up}; {update}; apt-get install -y gemm; {show}")[1].endswith("gemm\t1.0.0~rc1\nfirst")

    project.write("kernel", "second")
    check_out_tag(project, "v1.0.0")
    [deb] = project.run("release").stages["release"].published.debs
    content = served_repository.read(deb.path)
    served_repository.write(deb.path, content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    status, output = in_container(f"{update}; apt-get upgrade -y")
    assert (status, "Hash Sum mismatch" in output) == (100, True)

    served_repository.write(deb.path, content)
    upgrade = f"rm -f /var/cache/apt/archives/partial/*; apt-get upgrade -y; {show}"
    assert in_container(upgrade)[1].endswith("gemm\t1.0.0\nsecond")

    in_release = served_repository.read("dists/stable/InRelease")
    served_repository.write("dists/stable/InRelease", in_release.replace(b"By-Hash: yes", b"By-Hash: yeS"))
    status, output = in_container(f"rm /var/lib/apt/lists/*InRelease; {update}")
    assert (status, "BADSIG" in output) == (100, True)


def test_a_local_run_publishes_only_if_the_stage_is_named(project, tagged, repository, monkeypatch):
    tagged()
    monkeypatch.delenv("CI_LIB_APT_KEY")

    run = project.run()

    assert statuses(run) == {"build": "passed", "test": "passed", "release": "skipped"}
    assert run.stages["release"].skip_cause == "not-publishing"
    assert not repository.exists()


def test_running_a_tag_again_is_harmless(project, tagged, repository):
    tagged()
    project.run("release")
    before = files_in(repository)

    assert project.run("release").stages["release"].reason == "already published to stable/main"
    assert files_in(repository) == before


def test_a_failed_test_or_step_publishes_nothing(project, tagged, repository):
    tagged(release={"run": 'test -z "$BREAK"'}, pipeline={"parameters": {"BREAK": {"type": "string"}}})
    assert project.run("release", parameters={"BREAK": "yes"}).stages["release"].status == "failed"

    write_programs(project, other="false")
    check_out_tag(project, "v1.2.4")
    assert project.run("release").stages["release"].status == "blocked"
    assert not repository.exists()


def test_a_stage_that_may_fail_holds_a_release_back_under_needs_but_not_under_after(project, tagged, repository):
    lint = {"lint": {"run": "false", "allow_failure": True}}
    tagged(lint, release={"needs": ["test", "lint"]})
    assert "lint did not pass" in project.run("release").stages["release"].reason
    assert not repository.exists()

    project.configure(release_stages({"url": str(repository)}, release={"after": "lint"}) | lint).commit()
    assert project.run("release").stages["release"].status == "passed"


def test_a_gpu_that_is_skipped_for_being_missing_publishes_nothing(project, tagged, repository, tmp_path, monkeypatch):
    fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx942"))
    monkeypatch.setenv("PATH", path_with(tmp_path / "bin"))
    tagged(test={**TWO_GPUS, "gpu": {"vendor": "amd", "arch": "${ARCH}"}})

    run = project.run("release", skip_missing_gpu=True)

    assert run.stages["release"].reason == "nothing is published, since test.gfx90a has not run"
    assert not repository.exists()


def test_what_rules_a_release_out_is_said_before_anything_is_built(project, tagged, repository, monkeypatch):
    tagged()
    earlier_run = project.run("test").folder

    with pytest.raises(UsageError, match="only chosen tests"):
        project.run("test", "release", tests="reads")
    with pytest.raises(UsageError, match=r"takes its packages from .* ci-lib publish"):
        project.run("release", packages_from=earlier_run)
    with monkeypatch.context() as patch, pytest.raises(UsageError, match="set the variable CI_LIB_APT_KEY"):
        patch.delenv("CI_LIB_APT_KEY")
        project.run("release")
    project.write("kernel", "edited")
    with pytest.raises(UsageError, match="uncommitted edits"):
        project.run("release")

    assert project.newest == earlier_run
    assert not repository.exists()


def test_an_address_that_is_not_set_is_noticed_before_anything_is_built(project, tagged):
    tagged(apt={"url": {"env": "NO_SUCH_REPOSITORY"}})

    with pytest.raises(UsageError, match=r"publish\.apt\.url: the variable NO_SUCH_REPOSITORY is not set"):
        project.run("release")

    assert not project.latest.exists()


def test_a_replay_publishes_nothing(project, tagged, repository):
    tagged(release={"run": "false"})
    failed_run = project.run("release").folder

    replay = project.cli("replay", failed_run)

    assert (replay.returncode, "cannot publish" in replay.stdout) == (2, True)
    assert not repository.exists()


def test_the_key_reaches_no_step_log_or_artifact(project, tagged, apt_key, secret_key, monkeypatch):
    monkeypatch.setenv("CI_LIB_APT_PASSWORD", "the secret key of S3")
    spy = 'env | tee environment; ! grep -rl "PRIVATE K[E]Y" "$CI_PACKAGES/.." .'
    # Even a step that knows where the key lies on the host cannot show it.
    release = {"run": [spy, f"cat {apt_key} | tee copy"], "artifacts": ["environment", "copy"]}
    tagged(build={"run": [spy, BUILD]}, release=release)

    run = project.run("release")

    written = b"".join(files_in(run.folder).values())
    assert run.exit_code == 0
    assert [text for text in (secret_key.splitlines()[2], b"CI_LIB_APT_", b"secret key of S3") if text in written] == []


def test_a_step_cannot_change_what_is_published(project, tagged, repository):
    tagged(release={"run": 'for deb in "$CI_PACKAGES"/*/*.deb; do echo >> "$deb"; done'})

    run = project.run("release")

    [tested] = run.stages["build"].packages["gemm"]
    assert len(client_of(repository).download("gemm")) == tested.size


def test_a_stage_that_only_publishes_needs_no_image(project, tagged):
    on_host = {"image": None}
    tagged(build=on_host, test=on_host, pipeline={"defaults": {"image": "ci-lib-test/absent"}})

    assert project.run("release").stages["release"].status == "passed"


def test_the_builds_of_a_matrix_go_to_a_component_each_but_not_into_one(project, tagged, repository):
    build = {**TWO_GPUS, "run": [BUILD, 'echo "$ARCH" > tree/usr/share/gemm/arch']}
    apt = {"url": str(repository), "suite": "stable", "key": "apt-signing-key"}
    each = {**TWO_GPUS, "needs": "test", "fetch": "gemm", "publish": {"apt": {**apt, "component": "${ARCH}"}}}
    tagged({"each": each}, build=build, test=TWO_GPUS)

    run = project.run("release", "each")

    assert "is built for gfx942, but gemm 1.2.3 in the same component for gfx90a" in run.stages["release"].reason
    for arch in "gfx90a", "gfx942":
        [tested] = run.stages[f"build.{arch}"].packages[f"gemm.{arch}"]
        published = client_of(repository, f"stable-{arch}.sources").download("gemm")
        assert published == (run.folder / tested.path).read_bytes()


@pytest.mark.parametrize(
    ("release", "apt", "problem"),
    [
        ({"fetch": []}, {}, "'publish' takes the packages under the stage's 'fetch'"),
        ({"cache": True}, {}, "'cache' cannot go with 'publish'"),
        ({"fetch": "tests"}, {}, "'tests' is made with 'ctest'"),
        ({}, {"suite": "../other"}, "is not a name of letters"),
        ({}, {"component": "two words"}, "is not a name of letters"),
        ({}, {"url": "relative/folder"}, "is not a URL like s3://bucket/prefix, or an absolute path"),
        ({}, {"endpoint": "https://s3.example.com"}, "go with an s3:// URL"),
        ({}, {"public_url": "https://user:password@example.com/debs"}, "is not a URL without a login"),
        ({"matrix": {"A": ["a"]}}, {"key": "key-${A}"}, "'key' is fixed in the Jenkinsfile"),
        ({}, {"keep": 0}, "keep"),
    ],
)
def test_a_wrong_configuration_is_refused(project, release, apt, problem):
    stages = release_stages({"url": "/srv/apt", **apt}, release=release)
    stages["build"]["packages"]["tests"] = {"ctest": "build"}

    with pytest.raises(ConfigError, match=problem):
        project.configure(stages).load()


@pytest.mark.parametrize(
    ("tag", "action"), [("gemm-v1.0", "run"), ("blas-v1.0", "skipped"), ("gemm-verified", "skipped"), (None, "skipped")]
)
def test_version_tag_holds_only_for_a_version_of_this_project(project, tag, action):
    project.configure({"release": {"when": "version_tag", "run": "true"}}, tag_prefix="gemm-v")
    assert plan_jobs(project.load(), {}, BuildContext(tag=tag))["release"].action == action


def test_a_parameter_may_still_be_called_version_tag(project):
    stages = {"release": {"when": "version_tag", "run": "true"}}
    project.configure(stages, parameters={"version_tag": {"type": "boolean"}})
    assert plan_jobs(project.load(), {"version_tag": True}, BuildContext())["release"].action == "run"


def test_a_run_of_chosen_benchmarks_publishes_nothing(project, tagged):
    speed = {"format": "regex", "run": "echo took 1", "metrics": {"time": {"pattern": "took (.+)", "better": "lower"}}}
    tagged(test={"benchmarks": {"speed": speed}})

    with pytest.raises(UsageError, match="only chosen benchmarks"):
        project.run("test", "release", benchmarks="speed")


def test_a_skipped_stage_does_not_hide_the_failure_of_its_need(project, tagged, repository):
    lint = {"run": "false", "allow_failure": True}
    gate = {"needs": ["test", "lint"], "when": "pull_request", "run": "true"}
    tagged({"gate": gate, "lint": lint}, test={"run": "false"}, release={"needs": [], "after": "gate"})

    run = project.run("release")

    assert (run.stages["release"].reason, repository.exists()) == ("test did not pass", False)
    release = plan_jobs(project.load(), {}, BuildContext(trigger="push", tag="v1.2.3"))["release"]
    assert (release.waits_for, release.needs_allowed_to_fail) == (("build", "gate", "test", "lint"), ("lint",))


def test_a_package_that_the_stage_installs_too_is_published(project, tagged, repository):
    cells = {"matrix": {"ARCH": ["gfx90a:xnack+"]}}
    tagged(build=cells, test=cells, release={**cells, "install": "gemm", "fetch": "gemm.${ARCH}"})

    project.run("release")

    assert client_of(repository).versions("gemm") == ["1.2.3"]


def test_the_plan_and_every_summary_show_the_publication(project, tagged):
    tagged(apt={"public_url": "https://apt.example.com/<gemm>"})
    sources_url = "https://apt.example.com/<gemm>/stable.sources"
    assert "it publishes gemm to stable/main" in project.cli("plan", "release").stdout

    run = project.run("release")

    assert f"  users put {sources_url} into /etc/apt/sources.list.d" in summary_lines(run, run.folder)
    assert description(run).endswith("; 1 published deb")
    markdown = (run.folder / "report/summary.md").read_text()
    assert f"- `published gemm 1.2.3 to stable/main` · for apt: `{sources_url}`" in markdown
    page = (run.folder / "report/index.html").read_text()
    assert f'<a href="{html.escape(sources_url)}">' in page
    assert 'gemm_1.2.3_amd64.deb.intoto.jsonl">provenance</a>' in page
