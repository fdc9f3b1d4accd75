"""Every test whose program, libraries, output or verdict differs after a full build must have been selected."""

import copy
import hashlib
import os
import random
import re
import shutil
import subprocess

import pytest

from tests.impact.random_projects import RandomProject
from tests.support.selection import (
    CONFIGURE,
    append,
    record_main,
    require_build_tools,
    selected_tests,
    selecting_stages,
)

# A longer hunt sets this to the number of projects.
PROJECT_COUNT = int(os.environ.get("CI_LIB_TEST_PROJECTS", "2"))
CHANGES_PER_PROJECT = 4


def write_files(root, model):
    for path in root.iterdir():
        if path.name not in (".git", ".ci-lib", "ci.yaml"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, text in model.files().items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name, folder in model.links.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(folder)


def full_build(root, model):
    """Return, for each test, what plain CTest says of it, its output, and the hashes of its program and libraries."""
    write_files(root, model)
    subprocess.run(f"{CONFIGURE} && ninja -C build", shell=True, cwd=root, check=True, capture_output=True)
    output = subprocess.run(["ctest"], cwd=root / "build", capture_output=True, text=True).stdout
    facts = {}
    for name, verdict in re.findall(r"Test +#\d+: (\w+) \.+[* ]*(\w+)", output):
        program = root / "build" / name
        loaded = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        paths = [program, *re.findall(rf"=> ({re.escape(str(root))}\S+)", loaded)]
        hashes = [hashlib.sha256(root.joinpath(path).read_bytes()).digest() for path in paths]
        facts[name] = verdict, subprocess.run([program], cwd=root / "build", capture_output=True).stdout, hashes
    assert facts.keys() == model.tests.keys()
    return facts


@pytest.mark.parametrize("seed", range(PROJECT_COUNT))
def test_no_test_that_a_change_affects_is_left_out(project, tmp_path, seed):
    require_build_tools()
    reference = tmp_path / "reference"
    reference.mkdir()
    generator = random.Random(seed)
    main = RandomProject(generator)
    write_files(project.root, main)
    record_main(project.configure(selecting_stages({"data": main.data_key})))
    facts_on_main = full_build(reference, main)

    # Selecting everything would be sound too.
    append(project, "test0.c", "\n")
    assert selected_tests(project) == {"test0"} | {
        name for name, facts in facts_on_main.items() if facts[0] != "Passed"
    }

    for _ in range(CHANGES_PER_PROJECT):
        changed = copy.deepcopy(main)
        changed.generator = generator
        edits = [changed.edit() for _ in range(generator.randint(1, 2))]
        write_files(project.root, changed)
        facts = full_build(reference, changed)
        selected = selected_tests(project)

        must_run = {name for name in facts if facts[name] != facts_on_main.get(name) or facts[name][0] != "Passed"}
        assert must_run <= selected, edits
        print(edits, f"{len(must_run)} of {len(facts)} tests had to run, and {len(selected)} did")
