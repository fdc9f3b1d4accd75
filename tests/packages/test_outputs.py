"""Files other than packages that leave a stage: outputs and artifacts."""

import os

import pytest

from ci_lib.system import globs
from tests.support.project import statuses

TREE = ["a.log", "d/.hidden", "d/b.log", "d/big/c.log", "d/new\nline.log", "d/x y.txt", ".git/e.log"]


def artifacts_of(project, stage):
    """Return the names of the stage's artifacts."""
    root = project.latest / "artifacts" / stage
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["*.log"], ["a.log"]),
        (["./d/*.log"], ["d/b.log", "d/new\nline.log"]),
        (["**/*.log"], ["a.log", "d/b.log", "d/big/c.log", "d/new\nline.log"]),
        (["d/big/"], ["d/big/c.log"]),
        (["d/**", "!d/big/**", "!**/*.log"], ["d/.hidden", "d/x y.txt"]),
        (["d", "!d/big"], ["d/.hidden", "d/b.log", "d/new\nline.log", "d/x y.txt"]),
        (["x" * 300 + "/y/*"], []),
    ],
)
def test_globs_match_from_the_root_down(tmp_path, patterns, names):
    for path in (tmp_path / name for name in TREE):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert globs.find(tmp_path, patterns) == names


def test_outputs_reach_the_stages_that_need_them_as_they_were(project):
    project.write("gen/old", "from the checkout")
    make = (
        "cd gen; echo new > old; echo 'echo ran' > tool; chmod +x tool; ln -s tool soft; ln tool hard; touch .dot ../no"
    )
    stages = {
        "make": {"run": make, "outputs": "gen/**"},
        "take": {"needs": "make", "run": "cd gen; cat old; ./soft; ./hard; [ -L soft ]; [ -e .dot ]; [ ! -e ../no ]"},
        "apart": {"run": "[ ! -e gen/tool ]"},
    }
    assert set(statuses(project.configure(stages).run(jobs=1)).values()) == {"passed"}
    assert "\nnew\nran\nran\n" in project.log("take")


def test_outputs_keep_their_folders_modes_hard_links_and_exact_times(project):
    project.write("out/tracked.txt", "")
    make = r"""
        mkdir -p out/empty/inner out/private; chmod 700 out/private; echo x > out/a; ln out/a out/b; chmod 440 out/a
        touch -d @1700000000.123456789 out/a; ln -s a out/link; touch -h -d @5 out/link; touch $'out/\xe9'
        mkfifo out/pipe; ln -s loop out/loop
    """
    take = r"""
        test -d out/empty/inner -a -e out/tracked.txt -a out/a -ef out/b -a -e $'out/\xe9' -a -L out/loop
        stat -c %a out/private; stat -c '%a %.9Y' out/a; stat -c %Y out/link
    """
    stages = {"make": {"run": make, "outputs": ["out", "!out/*.txt"]}, "take": {"needs": "make", "run": take}}
    assert project.configure(stages).run().status == "passed"
    assert "\n700\n440 1700000000.123456789\n5\n" in project.log("take")
    assert "left out out/pipe: it is a named pipe" in project.log("make")


def test_equal_files_give_equal_outputs(project):
    project.configure({"make": {"run": "mkdir out; touch -d @5 out/a", "outputs": "out"}})
    assert project.run().stages["make"].outputs == project.run().stages["make"].outputs


def test_a_containers_other_user_may_write_to_the_outputs_that_it_receives(project, image):
    make = {"run": "mkdir -p out/empty; touch out/file", "outputs": "out"}
    container = {"user": "4321:4321", "network": "none"}
    take = {"needs": "make", "image": image, "container": container, "run": "touch out/empty/new out/file"}
    assert project.configure({"make": make, "take": take}).run().status == "passed"


@pytest.mark.parametrize(
    ("patterns", "problem"),
    [(["b", "a", "c/*"], "outputs: nothing matches b, c/*"), (["a", "!*"], "outputs: no file is left of a, !*.")],
)
def test_a_missing_output_fails_its_stage(project, patterns, problem):
    stage = project.configure({"make": {"run": "touch a", "outputs": patterns}}).run().stages["make"]
    assert stage.status == "failed"
    assert stage.reason.startswith(problem)


def test_an_output_is_not_written_through_a_link_in_the_checkout(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project.root / "gen").symlink_to(tmp_path / "outside")
    make = {"run": "rm gen; mkdir gen; touch gen/file", "outputs": "gen/file"}
    run = project.configure({"make": make, "take": {"needs": "make", "run": "true"}}).run()
    assert "outside the workspace" in run.stages["take"].reason
    assert not os.listdir(tmp_path / "outside")


@pytest.mark.parametrize("keys", [{"outputs": "d/**"}, {"packages": {"pkg": {"tree": "d"}}}])
def test_an_unreadable_product_is_the_changes_failure(project, keys, monkeypatch):
    def refusing(path, *arguments, **options):
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", str(path))
        return open(path, *arguments, **options)

    # root may read any file.
    monkeypatch.setattr("tarfile.bltn_open", refusing)
    monkeypatch.setattr("pathlib.Path.open", refusing)
    stage = project.configure({"make": {"run": "mkdir d; echo x > d/closed; chmod 0 d/closed", **keys}}).run()
    assert statuses(stage) == {"make": "failed"}
    assert "d/closed is not readable" in stage.stages["make"].reason


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_artifacts_are_gathered_after_a_failure(project, runtime, request):
    image = request.getfixturevalue("image") if runtime == "docker" else None
    script = r"mkdir -p d/e; echo core > d/e/core; touch 'd/a b' $'d/\xff' other; exit 9"
    project.configure({"t": {"image": image, "container": {"network": "none"}, "run": script, "artifacts": "d/**"}})
    assert project.run().stages["t"].reason == "step 1 exited with status 9"
    assert artifacts_of(project, "t") == ["d/a b", "d/e/core", os.fsdecode(b"d/\xff")]
    assert (project.latest / "artifacts/t/d/e/core").read_text() == "core\n"
    assert len(project.result()["stages"]["t"]["artifacts"]) == 3


def test_only_real_files_of_the_workspace_are_artifacts(project, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").touch()
    script = f"""
        mkdir d; echo x > real; ln -s ../real d/inside; ln -s nowhere d/dangling; ln -s loop d/loop; mkfifo d/pipe
        ln -s {tmp_path}/outside/file d/file; ln -s {tmp_path}/outside linked
    """
    run = project.configure({"t": {"run": script, "artifacts": ["d/**", "linked/*", "linked/file"]}}).run()
    assert (run.status, artifacts_of(project, "t")) == ("passed", ["d/inside"])
    assert "left out d/file" in project.log("t")
