"""The stand-in for Composable Kernel after `ci-lib init`, and ROCm's tools made of g++."""

import yaml

import ci_lib
from ci_lib.templates.starters import write_template
from tests.support.gpus import fake_tool, rocminfo_text
from tests.support.project import ROOT, Project
from tests.templates.monorepo import copy_stand_in

TEMPLATE = ROOT / "ci_lib/templates/ck"
FOLDER = "projects/composablekernel"


class Checkout(Project):
    """A repository on the branch develop, with CK in `folder`. site.yaml is laid over the template."""

    def __init__(self, root, in_monorepo):
        super().__init__(root)
        self.git("symbolic-ref", "HEAD", "refs/heads/develop")
        self.folder = root / FOLDER if in_monorepo else root
        copy_stand_in("ck", self.folder)
        if in_monorepo:
            self.write("CMakeLists.txt", 'message(FATAL_ERROR "This is the top of the monorepo")')
        write_template("ck", self.folder, root=FOLDER if in_monorepo else "")
        self.overlay()

    def overlay(self, **keys):
        """Commit these keys as site.yaml, with whatever else has changed."""
        (self.folder / "site.yaml").write_text(yaml.safe_dump(keys))
        self.commit()

    def load(self):
        return ci_lib.load(self.folder / "ci.yaml", self.folder / "site.yaml")


def write_tools(folder):
    """Fill `folder` with compilers, a formatter and a rocminfo that shows a gfx90a and a gfx942, and return it."""
    fake_tool(folder, "rocminfo", rocminfo_text("gfx90a", "gfx942"))
    for compiler in "clang++", "hipcc":
        # ccache gives a clang this option, which g++ does not know.
        _write_script(folder / compiler, 'exec g++ "${@/#-fcolor-diagnostics/-w}"')
    _write_script(folder / "clang-format-18", 'shift 2; ! grep -l "badly laid out" "$@"')
    return folder


def _write_script(path, command):
    path.write_text(f"#!/bin/bash\n{command}\n")
    path.chmod(0o755)
