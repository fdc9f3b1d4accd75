"""A stand-in for one of ROCm's libraries after `ci-lib init`, in the monorepo or in a repository of its own."""

import shutil
import subprocess
from pathlib import Path

import yaml

import ci_lib
from ci_lib.results.tests import read_results, results_path
from tests.support.project import CI_LIB, Project

STAND_INS = Path(__file__).parent


class Library(Project):
    """A repository on the branch develop, with the library `name` in `folder`. site.yaml is laid over its template."""

    def __init__(self, root, name, in_monorepo):
        super().__init__(root)
        self.git("symbolic-ref", "HEAD", "refs/heads/develop")
        self.folder = root / "projects" / name if in_monorepo else root
        copy_stand_in(f"{name}/{name}", self.folder)
        if in_monorepo:
            self.write("CMakeLists.txt", 'message(FATAL_ERROR "This is the top of the monorepo")')
            self.write("shared/ctest/TestCategories.cmake", "# It labels tests.")
        self.commit()
        subprocess.run([*CI_LIB, "init", "--template", name], cwd=self.folder, check=True, capture_output=True)
        self.overlay({})

    def overlay(self, data):
        """Commit this data as site.yaml, with whatever else has changed."""
        (self.folder / "site.yaml").write_text(yaml.safe_dump(data))
        self.commit()

    def load(self):
        return ci_lib.load(self.folder / "ci.yaml", self.folder / "site.yaml")


def copy_stand_in(name, destination):
    shutil.copytree(STAND_INS / name, destination, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))


def log_of(run, stage):
    return (run.folder / "logs" / f"{stage}.log").read_text(errors="replace")


def passed_tests(run, stage):
    """Return the ids of the stage's tests that passed."""
    results = read_results(run.folder / results_path(stage))
    return sorted(result.id for result in results if result.status == "passed")
