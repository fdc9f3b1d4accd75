"""What a key covers of the machine: the host's tools and variables, the GPUs, and mounted files."""

import os
import tarfile
import venv

import pytest

from ci_lib.lifecycle.cache import preview_cached_jobs
from tests.simulator import Agent, Jenkins
from tests.support.farm import nodes_of, publish
from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import read_run, statuses
from tests.support.staging import plan_of


def status_of_run(project, **options):
    return project.run(**options).stages["a"].status


def made_by_run(project):
    run = project.run()
    with tarfile.open(run.folder / run.stages["a"].outputs.path) as archive:
        return archive.extractfile("made").read().decode().strip()


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A folder at the start of PATH."""
    monkeypatch.setenv("PATH", path_with(tmp_path / "tools"))
    return tmp_path / "tools"


@pytest.mark.parametrize(
    ("script", "variable"),
    [("echo $FLAVOUR", "FLAVOUR"), ("sh build.sh", "FLAVOUR"), ("printenv FLAVOUR", "FLAVOUR"), ("drive", "HIPFLAGS")],
)
def test_an_inherited_variable_counts_if_a_script_or_a_toolchain_reads_it(
    project, tools, monkeypatch, script, variable
):
    project.write("build.sh", "echo $FLAVOUR")
    write_program(tools / "drive", "echo $HIPFLAGS")
    project.configure({"a": {"run": f"{script} > made", "outputs": "made", "cache": True}})

    for value in "one", "two":
        monkeypatch.setenv(variable, value)
        assert made_by_run(project) == value
    monkeypatch.setenv("BUILD_NUMBER", "17")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/no/such/folder")
    assert status_of_run(project) == "cached"


@pytest.mark.parametrize("script", ["mpicxx", "timeout 60 mpicxx", '"$CXX"', "{tools}/mpicxx"])
def test_the_compiler_behind_a_wrapper_counts(project, tools, tmp_path, monkeypatch, script):
    monkeypatch.setenv("CXX", "mpicxx")
    write_program(tools / "mpicxx", f'exec {tmp_path}/kit/backend "$@"')
    project.configure({"a": {"run": f"{script.format(tools=tools)} > made", "outputs": "made", "cache": True}})

    for release in "old", "new":
        write_program(tmp_path / "kit/backend", f'[ "$1" = --version ] || echo {release}')
        assert made_by_run(project) == release
    os.utime(tmp_path / "kit/backend", (0, 0))
    assert status_of_run(project) == "cached"


def test_a_compiler_that_only_the_build_system_names_counts_by_its_version(project, tools, tmp_path):
    write_program(tools / "hipcc", f"cat {tmp_path}/version")
    project.configure({"a": {"run": "uname", "cache": True}})

    for version in "6.1", "6.2":
        (tmp_path / "version").write_text(version)
        assert status_of_run(project) == "passed"
    assert "the host's program hipcc" in project.log("a")


@pytest.mark.parametrize(("script", "cache"), [("cp ci.yaml copy", True), ("uname; echo $CXX", {"machine": False})])
def test_the_toolchain_does_not_count_for_a_stage_that_has_none_or_says_so(project, tools, monkeypatch, script, cache):
    project.configure({"a": {"run": script, "cache": cache}}).run()

    monkeypatch.setenv("CXX", "another++")
    write_program(tools / "gcc", "")

    assert status_of_run(project) == "cached"


def test_a_pass_holds_for_another_card_of_its_model_and_for_no_other_model(project, tools):
    project.configure({"a": {"run": "true", "gpu": "amd", "cache": True}})
    cards = [
        rocminfo_text("gfx90a"),
        rocminfo_text("gfx90a", uuid="GPU-ff{:014x}"),
        rocminfo_text("gfx942"),
        rocminfo_text("gfx90a").replace("Synthetic GPU", "Larger GPU"),
    ]
    ended = []
    for text in cards:
        fake_tool(tools, "rocminfo", text)
        ended.append(status_of_run(project))

    assert ended == ["passed", "cached", "passed", "passed"]


def test_a_gpu_that_only_the_stage_can_list_is_looked_up_once_it_is_leased(project, tmp_path):
    folder = fake_tool(tmp_path / "kit/bin", "rocminfo", rocminfo_text("gfx90a"))
    project.configure({"a": {"run": "true", "gpu": "amd", "env": {"ROCM_PATH": str(folder.parent)}, "cache": True}})
    assert [status_of_run(project), status_of_run(project)] == ["passed", "cached"]

    fake_tool(folder, "rocminfo", rocminfo_text("gfx942"))

    assert status_of_run(project) == "passed"


@pytest.mark.parametrize("read_only", [True, False])
def test_mounted_data_counts_and_a_mount_that_the_stage_writes_to_does_not(project, image, tmp_path, read_only):
    for name in "data", "scratch":
        (tmp_path / name).mkdir()
    mounts = [{"source": str(tmp_path / "data"), "target": "/data", "read_only": read_only}]
    script = "cp /data/table made"
    if read_only:
        mounts.append({"source": str(tmp_path / "scratch"), "target": "/scratch"})
        script += "; date +%N > /scratch/stamp"
    stage = {"image": image, "container": {"network": "none", "mounts": mounts}}
    project.configure({"a": {**stage, "run": script, "outputs": "made", "cache": True}})

    for content in "one", "two":
        (tmp_path / "data/table").write_text(content)
        assert made_by_run(project) == content
    assert status_of_run(project) == "cached"


@pytest.mark.simulator_only("it changes an agent's variables")
def test_the_plan_leaves_a_stage_that_depends_on_its_machine_to_that_machine(project, tmp_path):
    (tmp_path / "store").mkdir()
    stages = {
        "compile": {"agent": "builder", "run": 'test "${CXX:-c++}" = c++', "cache": True},
        "anywhere": {"run": "uname", "cache": True},
    }
    project.configure(stages, jenkins={"agent": "control"}, store={"url": str(tmp_path / "store")})
    publish(project)

    def build(folder, **variables):
        agents = [Agent("control"), Agent("builder", env=variables)]
        return Jenkins(tmp_path / folder, agents).job("job", repository=project.root).build()

    assert build("first").result == "SUCCESS"
    second = build("second", CXX="another++")

    assert statuses(read_run(second.artifacts)) == {"compile": "failed", "anywhere": "cached"}, second.log
    assert nodes_of(second, "anywhere") == []


@pytest.mark.parametrize(
    "script",
    [
        ". {kit}/env.sh; tool",
        'export PATH="{kit}/bin:$PATH"; tool',
        "KIT={kit}; $KIT/bin/tool",
        "sh {kit}/bin/tool",
    ],
)
def test_a_program_counts_although_only_the_script_knows_where_it_is(project, tmp_path, script):
    kit = tmp_path / "kit"
    project.write(kit / "env.sh", f"ROOT={kit}\nexport PATH=$ROOT/bin:$PATH\n")
    project.configure({"a": {"run": f"{script.format(kit=kit)} > made", "outputs": "made", "cache": True}})

    for release in "old", "new":
        write_program(kit / "bin/tool", f"echo {release}")
        assert made_by_run(project) == release


def test_a_toolchain_file_of_the_machine_counts(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CMAKE_TOOLCHAIN_FILE", str(tmp_path / "cross.cmake"))
    project.configure({"a": {"run": "uname", "cache": True}})

    for flags in "-O2", "-O0":
        (tmp_path / "cross.cmake").write_text(flags)
        assert status_of_run(project) == "passed"


def test_the_hosts_python_packages_count_by_their_files(project, tmp_path, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    monkeypatch.setenv("PATH", path_with(tmp_path / "venv/bin"))
    (site_packages,) = tmp_path.glob("venv/lib/*/site-packages")
    project.configure({"a": {"run": "python3 -c pass", "cache": True}})

    ended = []
    for record in "torch/_C.so,sha256=rocm", "torch/_C.so,sha256=cuda", "torch/_C.so,sha256=cuda\n../../bin/torchrun,":
        project.write(site_packages / "torch-2.5.dist-info/RECORD", record)
        ended.append(status_of_run(project))

    assert ended == ["passed", "passed", "cached"]


@pytest.mark.parametrize(
    ("tool", "name", "code"),
    [
        ("cmake", "kernels/CMakeLists.txt", "set(X $ENV{%s})"),
        ("python3", "library/backend.py", "os.environ.get('%s')"),
        ("ctest", "test/gemm.cpp", 'std::getenv("%s")'),
    ],
)
def test_a_variable_that_the_sources_ask_for_counts_unless_it_is_new_in_each_build(
    project, tools, monkeypatch, tool, name, code
):
    write_program(tools / tool, "")
    project.write(name, code % "RUN_SLOW" + code % "BUILD_NUMBER")
    project.configure({"a": {"run": tool, "cache": True}}).run()

    monkeypatch.setenv("BUILD_NUMBER", "17")
    assert status_of_run(project) == "cached"
    monkeypatch.setenv("RUN_SLOW", "1")
    assert status_of_run(project) == "passed"


@pytest.mark.parametrize(
    ("script", "name", "code"),
    [
        ("launch -n 2 generator", "README", ""),
        ("make", "Makefile", "all:\n\t@generator"),
        ("cmake", "kernels/CMakeLists.txt", "find_program(GENERATOR NAMES generator)"),
        ("pytest", "library/codegen.py", "subprocess.run(['generator'])"),
    ],
)
def test_a_program_counts_although_another_one_starts_it(project, tools, script, name, code):
    write_program(tools / script.split()[0], "")
    project.write(name, code)
    project.configure({"a": {"run": script, "cache": True}})

    for release in "old", "new":
        write_program(tools / "generator", f"echo {release}")
        assert status_of_run(project) == "passed"


def test_a_stage_that_installs_a_program_is_reused_at_once(project, tmp_path):
    project.write("tool", "#!/bin/sh\nuname", mode=0o755)
    project.configure({"a": {"run": f"cp tool {tmp_path}/installed", "cache": True}})

    assert [status_of_run(project), status_of_run(project)] == ["passed", "cached"]


def test_a_comment_and_the_folder_that_ci_lib_starts_in_cost_no_build(project, monkeypatch):
    project.write("build.sh", "#!/bin/sh\n# Do not use $CI_COMMIT.\nuname # nor BUILD_NUMBER", mode=0o755)
    project.configure({"a": {"run": "$PWD/build.sh", "cache": True}})
    monkeypatch.setenv("PWD", str(project.root))
    project.run()

    project.commit()
    monkeypatch.setenv("PWD", "/")
    monkeypatch.setenv("BUILD_NUMBER", "17")

    assert status_of_run(project) == "cached"


def test_what_bash_inherits_besides_variables_counts(project, tmp_path, monkeypatch):
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "start-up"))
    project.configure({"a": {"run": "module > made", "outputs": "made", "cache": True}})

    for kit, release in ("rocm", "6"), ("cuda", "6"), ("cuda", "12"):
        monkeypatch.setenv("BASH_FUNC_module%%", f"() {{ echo {kit} $RELEASE; }}")
        (tmp_path / "start-up").write_text(f"RELEASE={release}")
        assert made_by_run(project) == f"{kit} {release}"


def test_no_program_is_asked_for_its_version_in_a_build_that_may_not_use_the_host(project, tools, tmp_path):
    write_program(tools / "hipcc", f"touch {tmp_path}/ran")
    plan = plan_of(project.configure({"a": {"run": "hipcc", "cache": True}}))
    plan = plan.model_copy(update={"facts": plan.facts.model_copy(update={"fork": True}), "host_allowed": False})

    assert preview_cached_jobs(plan, project.root, "host", pytest.fail).jobs["a"].action == "run"
    assert not (tmp_path / "ran").exists()
