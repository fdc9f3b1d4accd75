"""What the tests of the ck and hiptensor templates share: a stand-in project, and ROCm's tools made of g++."""

import shutil
from pathlib import Path

import yaml

import ci_lib
from tests.support.gpus import fake_tool, rocminfo_text
from tests.support.parts import require_program
from tests.support.project import ROOT, Project

STAND_INS = Path(__file__).parent
TEMPLATES = ROOT / "ci_lib/templates"


class StandIn(Project):
    """The stand-in project `name` on the branch develop, with the template of the same name.

    The variable STAND_IN makes its programs misbehave.
    """

    def __init__(self, root, name):
        super().__init__(root)
        self.git("symbolic-ref", "HEAD", "refs/heads/develop")
        for folder in STAND_INS, TEMPLATES:
            shutil.copytree(folder / name, root, dirs_exist_ok=True)

    def overlay(self, **keys):
        """Commit these keys as site.yaml, which is laid over the template."""
        self.write("site.yaml", yaml.safe_dump(keys))
        self.commit()
        return self

    def load(self):
        return ci_lib.load(self.root / "ci.yaml", self.root / "site.yaml")


def rocm_tools(folder, arch="gfx90a"):
    """Fill `folder` with compilers, static checkers and a rocminfo that shows one GPU, and return it."""
    fake_tool(folder, "rocminfo", rocminfo_text(arch))
    for compiler in "clang++", "hipcc":
        # ccache gives a clang this option, which g++ does not know.
        _write_script(folder / compiler, 'exec g++ "${@/#-fcolor-diagnostics/-w}"')
    for checker in "clang-format-12", "cppcheck":
        # A checker objects to any source file that mentions its name.
        _write_script(folder / checker, f"! git grep {checker} -- '*.cpp'")
    return folder


def _write_script(path, command):
    path.write_text(f"#!/bin/bash\n{command}\n")
    path.chmod(0o755)


def require_host_tools():
    for program in "cmake", "make", "g++", "dpkg-deb":
        require_program(program)
