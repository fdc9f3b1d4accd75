"""A small project that builds a tree, tests it, and publishes it on a tag."""

from tests.support.suites import write_programs

BUILD = "mkdir -p tree/usr/share/gemm && cp kernel tree/usr/share/gemm/"


def release_stages(apt_keys, *, build=None, test=None, release=None):
    """Return the three stages. The keyword arguments hold more keys for each."""
    apt = {"suite": "stable", "key": "apt-signing-key", **apt_keys}
    suite = {"runner": "programs", "path": "t/*"}
    return {
        "build": {"run": BUILD, "packages": {"gemm": {"tree": "tree", "version": "git"}}, **(build or {})},
        "test": {"install": "gemm", "tests": {"all": suite}, **(test or {})},
        "release": {"needs": "test", "when": "tag", "fetch": "gemm", "publish": {"apt": apt}, **(release or {})},
    }


def write_sources(project):
    project.write("kernel", "first")
    write_programs(project, reads='grep . "$CI_PREFIX/usr/share/gemm/kernel"', other="true")


def check_out_tag(project, tag):
    """Commit everything, and leave the checkout at a new tag of that commit. Return the commit."""
    commit = project.commit()
    project.git("tag", tag)
    project.git("checkout", "--quiet", tag)
    return commit
