"""`version: git` and CI_VERSION in runs, above all in cached ones."""

import subprocess

import pytest

from tests.support.parts import require_program
from tests.support.project import Project
from tests.support.releases import BUILD, check_out_tag


@pytest.fixture
def builds(tmp_path):
    """The file to which each real build adds a line."""
    return tmp_path / "builds"


def configure(project, builds, *steps, **keys):
    project.write("kernel", "source")
    tree = {"tree": "tree", "version": "git", "depends": ["libgemm (= git)", "git (>= 2)"], "provides": "blas (=git)"}
    packages = {"gemm": tree, "fixed": {"tree": "tree", "version": "7"}}
    build = {"run": [f"echo >> {builds}", BUILD, *steps], "packages": packages, "cache": True}
    project.configure({"build": build}, **keys)


def deb_of(run, package="gemm"):
    [deb] = run.stages["build"].packages[package]
    return run.folder / deb.path


def fields_of(deb):
    command = [require_program("dpkg-deb"), "--field", deb, "Version", "Depends", "Provides"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()


def test_a_cached_tree_is_packed_again_with_the_new_version_into_the_bytes_of_a_real_build(project, builds):
    configure(project, builds)
    project.commit()
    untagged = project.run()
    check_out_tag(project, "v1.2.3-rc1")

    tagged = project.run()

    assert (tagged.stages["build"].status, builds.read_text()) == ("cached", "\n")
    assert tagged.stages["build"].reason == f"from the run {untagged.id}, packed again as 1.2.3~rc1"
    assert fields_of(deb_of(tagged)) == [
        "Version: 1.2.3~rc1",
        "Depends: libgemm (= 1.2.3~rc1), git (>= 2)",
        "Provides: blas (= 1.2.3~rc1)",
    ]
    assert list(deb_of(tagged).parent.iterdir()) == [deb_of(tagged)]
    assert deb_of(tagged, "fixed").read_bytes() == deb_of(untagged, "fixed").read_bytes()
    assert deb_of(tagged).read_bytes() == deb_of(project.run(use_cache=False)).read_bytes()


def test_a_stage_that_reads_the_version_is_built_again_for_another(project, builds):
    project.write("pack.sh", 'echo "packing $CI_VERSION"')
    configure(project, builds, "sh pack.sh", tag_prefix="rocm-")
    check_out_tag(project, "rocm-7.0")
    assert [project.run().stages["build"].status for _ in range(2)] == ["passed", "cached"]

    check_out_tag(project, "rocm-7.1")
    run = project.run()

    assert (run.version, "packing 7.1\n" in project.log("build")) == ("7.1", True)


def test_a_variable_of_that_name_that_the_pipeline_sets_stays_its_own(project):
    project.configure({"show": {"run": 'echo "is $CI_VERSION"', "env": {"CI_VERSION": "mine"}}})

    assert (project.run().version, "is mine\n" in project.log("show")) == (None, True)


def test_a_shallow_clone_is_refused_only_if_the_run_needs_the_version(project, builds, tmp_path):
    project.configure({"lint": {"run": "true"}, "show": {"run": "echo $CI_VERSION"}}).commit()
    project.commit()
    project.git("clone", "--quiet", "--depth=1", project.root.as_uri(), str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")

    refused = clone.cli("run")

    assert (refused.returncode, "git fetch --unshallow --tags" in refused.stdout) == (2, True)
    assert clone.run("lint").exit_code == 0


def test_a_tag_that_names_no_version_is_warned_of(project, builds):
    configure(project, builds)
    check_out_tag(project, "rocm-7.0")

    assert "the tag rocm-7.0 is not of the form v1.2.3, so the version is 0.0.0+1.g" in project.cli("run").stdout


def test_cpack_gets_a_version_that_sorts(project):
    require_program("cpack")
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.18)
        project(gemm VERSION 1.2.0 LANGUAGES NONE)
        install(FILES CMakeLists.txt DESTINATION share)
        set(CPACK_PACKAGE_CONTACT test)
        include(CPack)
        """,
    )
    steps = ["cmake -B build", 'cd build && cpack -G DEB -D CPACK_DEBIAN_PACKAGE_VERSION="$CI_VERSION"']
    project.configure({"build": {"run": steps, "packages": {"gemm": "build/*.deb"}}})
    check_out_tag(project, "v1.3.0-rc2")

    assert fields_of(deb_of(project.run()))[0] == "Version: 1.3.0~rc2"
