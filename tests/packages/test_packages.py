"""Debs from the stage that makes them to those that take them, with the real dpkg."""

import hashlib
import subprocess

import pytest

from ci_lib.config.packages import Tree
from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.packages import deb
from ci_lib.packages.handover import receive_packages
from ci_lib.results.run import StageResult
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder
from tests.support.parts import require_program
from tests.support.project import statuses

# mkdeb NAME [COMPRESSION [DEPENDS]] writes out/NAME.deb, which holds a program of that name.
# The script builds out/NAME.deb. Its arguments are the name, and perhaps a compression and a dependency.
MKDEB = r"""
#!/bin/sh -e
umask 022
mkdir -p out "tree-$1/DEBIAN" "tree-$1/usr/bin"
printf '#!/bin/sh\necho "hello from %s"\n' "$1" > "tree-$1/usr/bin/$1"
chmod 755 "tree-$1/usr/bin/$1"
printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: m\nDescription: d\n' "$1" > "tree-$1/DEBIAN/control"
[ -z "$3" ] || echo "Depends: $3" >> "tree-$1/DEBIAN/control"
dpkg-deb --root-owner-group "-Z${2:-gzip}" --build "tree-$1" "out/$1.deb"
"""


@pytest.fixture(autouse=True)
def mkdeb(project):
    require_program("dpkg-deb")
    project.write("mkdeb", MKDEB, 0o755)


@pytest.fixture
def container(image):
    return {"image": image, "container": {"network": "none"}}


@pytest.fixture(params=["host", "container"])
def place(request):
    """The keys that make a stage run on the host, or in a container."""
    if request.param == "host":
        return {}
    return request.getfixturevalue("container")


def passed(project, stages):
    """Run the stages, which must pass, and return the result."""
    run = project.configure(stages).run()
    assert run.status == "passed", [project.log(name) for name, stage in run.stages.items() if stage.log]
    return run


def test_debs_of_each_compression_are_installed(project, place):
    for program in "xz", "zstd":
        require_program(program)
    kinds = ["none", "gzip", "xz", "zstd"]
    build = {"run": [f"./mkdeb z-{kind} {kind}" for kind in kinds], "packages": {"all": "out/*.deb"}}
    script = "; ".join(["[ ! -e out ]", *(f"z-{kind}" for kind in kinds)])
    run = passed(project, {"build": build, "use": {"install": "all", "run": script, **place}})
    assert all(f"hello from z-{kind}" in project.log("use") for kind in kinds)
    stored = run.stages["build"].packages["all"]
    on_disk = sorted((project.latest / "packages/all").iterdir())
    assert [file.sha256 for file in stored] == [hashlib.sha256(path.read_bytes()).hexdigest() for path in on_disk]


def test_a_tree_becomes_a_deb_with_its_links_and_odd_names(project, place):
    make = """
        umask 077; mkdir -p s/usr/bin s/opt/x; cd s
        echo 'echo tool works' > usr/bin/tool; chmod +x usr/bin/tool
        ln -s tool usr/bin/soft; ln usr/bin/tool usr/bin/hard; echo data > "opt/x/é $(printf %0150d 0)"
    """
    build = {"run": make, "packages": {"My_Tool": {"tree": "s", "version": "2:1.0-1"}}}
    use = {"install": "My_Tool", "run": 'soft; hard; cat "$CI_PREFIX"/opt/x/é*0', **place}
    run = passed(project, {"build": build, "use": use})
    assert "tool works\ntool works\ndata\n" in project.log("use")
    path = project.latest / run.stages["build"].packages["My_Tool"][0].path
    assert subprocess.check_output(["dpkg-deb", "-W", path], text=True) == "my-tool\t2:1.0-1\n"


def test_equal_trees_give_equal_debs(tmp_path):
    def pack(name, mode):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch(mode)
        return deb.pack_tree(tmp_path / name, "pkg", Tree(tree="."), tmp_path / f"{name}.out", Deadline()).read_bytes()

    assert pack("a", 0o600) == pack("b", 0o644)


def test_a_deb_cut_short_anywhere_is_refused(project):
    subprocess.run(["./mkdeb", "aa"], cwd=project.root, check=True)
    path = project.root / "out/aa.deb"
    whole, data = path.read_bytes(), deb.data_member(path)
    for length in range(0, data.offset + data.size, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(StageFailed, match="not a deb, or is cut short"):
            deb.data_member(path)


@pytest.mark.parametrize(
    ("script", "source", "message"),
    [
        ("true", "no/*.deb", "nothing matches no/*.deb"),
        ("true", ["out/*.deb", "no/*.deb"], "nothing matches no/*.deb"),
        ("echo text > bad.deb", "*.deb", "bad.deb is not a deb"),
        ("true", "old/*.deb", "old/old.deb came with the checkout"),
        ("mkdir b; cp out/aa.deb b", ["out/*.deb", "b/*.deb"], "two files are named aa.deb"),
        (r"cp out/aa.deb $'\xff.deb'", "*.deb", "is not printable UTF-8"),
        ("mkdir -p s/usr", {"tree": "s"}, "missing or holds no file"),
        ('ln -s "$CI_PACKAGES/.." s', {"tree": "s"}, "missing or holds no file"),
    ],
)
def test_a_bad_package_fails_its_stage_and_none_is_kept(project, script, source, message):
    project.write("old/old.deb", "from last week")
    build = {"run": ["./mkdeb aa", script], "packages": {"good": "out/aa.deb", "bad": source}}
    run = project.configure({"build": build, "use": {"install": "good", "run": "true"}}).run()
    assert statuses(run) == {"build": "failed", "use": "blocked"}
    assert message in run.stages["build"].reason
    assert not list(project.latest.glob("packages/*"))


def test_packages_that_need_each_other_are_installed_together_without_apt(project, container):
    build = {"run": "./mkdeb aa xz 'bb, bash'; ./mkdeb bb xz aa", "packages": {"a": "out/aa.deb", "b": "out/bb.deb"}}
    passed(project, {"build": build, "use": {"install": ["a", "b"], "run": "aa; bb", **container}})
    assert "hello from aa\nhello from bb" in project.log("use")
    assert "apt" not in project.log("use")


def test_apt_supplies_what_the_image_lacks_and_what_nobody_has_fails(project, container):
    subprocess.run(["./mkdeb", "helper"], cwd=project.root, check=True)
    helper = (project.root / "out/helper.deb").read_bytes()
    control = (project.root / "tree-helper/DEBIAN/control").read_text()
    digest = hashlib.sha256(helper).hexdigest()
    project.write("out/Packages", f"{control}Filename: ./helper.deb\nSize: {len(helper)}\nSHA256: {digest}\n")
    project.write("apt/sources.list", "deb [trusted=yes] file:/repository ./\n")
    for folder in "apt.conf.d", "preferences.d", "sources.list.d":
        (project.root / "apt" / folder).mkdir()
    container["container"]["mounts"] = [
        {"source": "out", "target": "/repository", "read_only": True},
        {"source": "apt", "target": "/etc/apt", "read_only": True},
    ]
    build = {"run": "./mkdeb aa xz helper; ./mkdeb bb xz nowhere", "packages": {"a": "out/aa.deb", "b": "out/bb.deb"}}
    takers = {name: {"install": name, "run": "aa; helper", **container} for name in "ab"}
    run = project.configure({"build": build, **takers}).run()
    assert statuses(run) == {"build": "passed", "a": "passed", "b": "failed"}, project.log("a") + project.log("b")
    assert "hello from helper" in project.log("a") and "nowhere" in project.log("b")


def test_fetch_places_only_the_named_package_and_installs_nothing(project, place):
    build = {"run": "./mkdeb aa; ./mkdeb bb", "packages": {"a": "out/aa.deb", "b": "out/bb.deb"}}
    script = 'cd "$CI_PACKAGES"; echo */*; command -v aa || echo absent'
    passed(project, {"build": build, "publish": {"fetch": "a", "run": script, **place}})
    assert "\na/aa.deb\nabsent\n" in project.log("publish")


def test_signing_a_fetched_package_leaves_the_runs_copy_alone(project):
    stages = {
        "build": {"run": "./mkdeb aa", "packages": {"a": "out/aa.deb"}},
        "sign": {"fetch": "a", "run": 'echo signature >> "$CI_PACKAGES/a/aa.deb"'},
        "use": {"install": "a", "fetch": "a", "after": "sign", "run": "aa"},
    }
    passed(project, stages)
    assert b"signature" not in (project.latest / "packages/a/aa.deb").read_bytes()


@pytest.mark.parametrize(("harm", "message"), [("echo x >>", "its SHA-256 is not"), ("rm", "did not arrive")])
def test_a_package_harmed_on_its_way_is_a_fault_of_no_node(project, tmp_path, harm, message):
    stages = {
        "build": {"run": "./mkdeb aa", "packages": {"a": "out/aa.deb"}},
        "harm": {"needs": "build", "run": f"{harm} {tmp_path}/run/packages/a/aa.deb"},
        "use": {"install": "a", "needs": "harm", "run": "aa"},
    }
    stage = project.configure(stages).run(out=tmp_path / "run").stages["use"]
    assert (stage.status, stage.blame) == ("fault", "service")
    assert message in stage.reason


def test_a_pass_that_records_no_package_is_not_taken_for_an_empty_one(project, tmp_path):
    project.configure({"build": {"run": "true", "packages": {"a": "*.deb"}}, "use": {"install": "a", "run": "true"}})
    job = plan_local_run(project.load(), {}, (), None).jobs["use"]
    with pytest.raises(ServiceFault, match="the result of build names no package a"):
        receive_packages(job, {"build": StageResult(status="passed")}, StageFolder(tmp_path), tmp_path, Deadline())


def test_each_cell_installs_its_own_package_and_a_publisher_fetches_all_that_were_built(project):
    cells = {"matrix": {"A": ["x", "y", "z"]}, "when": "A != 'z'"}
    stages = {
        "build": {**cells, "run": "./mkdeb for-$A", "packages": {"lib": "out/*.deb"}},
        "use": {**cells, "install": "lib", "run": '[ "$(ls "$CI_PACKAGES/lib")" = for-$A.deb ]; for-$A'},
        "named": {"install": "lib.y", "run": "for-y"},
        "publish": {"fetch": "lib", "run": 'cd "$CI_PACKAGES"; echo */*'},
    }
    passed(project, stages)
    assert sorted(path.name for path in project.latest.glob("packages/*")) == ["lib.x", "lib.y"]
    assert "lib.x/for-x.deb lib.y/for-y.deb\n" in project.log("publish")


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_two_different_debs_of_one_package_fail_the_stage_that_installs_both(project, compression):
    if compression == "zstd":
        require_program("zstd")
    script = f"./mkdeb aa {compression} bash; mv out/aa.deb out/old.deb; ./mkdeb aa {compression}"
    build = {"run": script, "packages": {"new": "out/aa.deb", "again": "out/a*.deb", "old": "out/old.deb"}}
    takers = {name: {"install": ["new", name], "run": "aa"} for name in ("again", "old")}
    run = project.configure({"build": build, **takers}).run()
    assert statuses(run) == {"build": "passed", "again": "passed", "old": "failed"}
    assert "are both the package aa" in run.stages["old"].reason
