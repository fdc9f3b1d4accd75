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
    """The stand-in `name` on develop, with its template. The variable STAND_IN makes its programs misbehave."""

    def __init__(self, root, name):
        super().__init__(root)
        self.git("symbolic-ref", "HEAD", "refs/heads/develop")
        for folder in STAND_INS, TEMPLATES:
            shutil.copytree(folder / name, root, dirs_exist_ok=True)

    def overlay(self, **keys):
        self.write("site.yaml", yaml.safe_dump(keys))
        self.commit()
        return self

    def load(self):
        return ci_lib.load(self.root / "ci.yaml", self.root / "site.yaml")


def rocm_tools(folder, arch="gfx90a"):
    """Compilers, a rocminfo with one GPU, and static checkers that object to a file with their name in it."""
    fake_tool(folder, "rocminfo", rocminfo_text(arch))
    scripts = dict.fromkeys(("clang++", "hipcc"), 'exec g++ "${@/#-fcolor-diagnostics/-w}"')  # ccache adds it for clang
    scripts |= {tool: f"! git grep {tool} -- '*.cpp'" for tool in ("clang-format-12", "cppcheck")}
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    return folder


def require_host_tools():
    for program in "cmake", "make", "g++", "dpkg-deb":
        require_program(program)
