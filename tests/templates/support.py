"""A project that has adopted a template, for the tests of the dpbench and whisper templates."""

import shutil
from pathlib import Path

import yaml

import ci_lib
from ci_lib.templates.starters import write_template
from tests.support.project import Project

STAND_INS = Path(__file__).parent


class Adopter(Project):
    """A stand-in project after `ci-lib init`. The template stays as it is, and site.yaml is laid over it."""

    def __init__(self, root, template, stand_in):
        super().__init__(root)
        shutil.copytree(STAND_INS / stand_in, root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        write_template(template, root)
        self.overlay({})

    def overlay(self, data):
        (self.root / "site.yaml").write_text(yaml.safe_dump(data))

    def load(self):
        return ci_lib.load(self.root / "ci.yaml", self.root / "site.yaml")


def unpinned(project):
    """Return the Python packages of the project's images that name no release, and the lines that say `latest`."""
    lines = (project.root / "docker/requirements.txt").read_text().splitlines()
    floating = [line for line in lines if line and not line.startswith("#") and "==" not in line]
    for path in [project.root / "ci.yaml", *project.root.glob("docker/*")]:
        floating += [line for line in path.read_text().splitlines() if ":latest" in line]
    return floating
