import os
import random

import pytest
from pathspec import GitIgnoreSpec

from ci_lib.system import globs

GLOB_PARTS = ["a", "b", "ab", "*", "**", "a*", "*b", "*a*", "?", "[ab]", "[a-b]b", r"\a", r"\*", "a**b", "***"]
NAMES = ["a", "b", "ab", "bb", "aab", "*", ".a"]


def random_glob(generator):
    parts = generator.choices(GLOB_PARTS, k=generator.randint(1, 4))
    return generator.choice(["", "", "/"]) + "/".join(parts) + generator.choice(["", "", "/"])


def random_path(generator):
    return "/".join(generator.choices(NAMES, k=generator.randint(1, 5)))


def test_a_glob_matches_what_pathspec_matches():
    generator = random.Random(0)
    for _ in range(1500):
        patterns = [random_glob(generator)]
        ours = globs.matcher(patterns)
        theirs = GitIgnoreSpec.from_lines(patterns, backend="simple").match_file
        for path in (random_path(generator) for _ in range(30)):
            assert ours(path) == theirs(path), (patterns, path)


def test_a_walk_finds_every_file_that_matches(tmp_path):
    generator = random.Random(0)
    names = sorted({f"{random_path(generator)}/{leaf}" for leaf in ["acb", "c"] * 40})
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for _ in range(150):
        pattern = "/" + random_glob(generator).strip("/")
        assert globs.find(tmp_path, [pattern]) == list(filter(globs.matcher([pattern]), names)), pattern


@pytest.mark.parametrize(
    ("patterns", "path", "is_chosen"),
    [
        (["**", "!src"], "src/a.c", False),
        (["*.md", "!docs/tables/"], "docs/tables/a.md", False),
        (["docs/**", "!docs/tables", "docs/tables/old"], "docs/tables/old/a.md", True),
        (["docs", "!docs/t*"], "docs/tables/a.md", False),
        (["src/**", "!test*"], "src/tests/a.c", True),
        (["src/**", "!test*"], "src/test.c", False),
        (["[^a]"], "b", True),
        (["[!a]"], "a", False),
        ([r"\[a]"], "[a]", True),
        (["**/*.log"], "new\nline/a.log", True),
        (["r?sultat"], os.fsdecode(b"r\xe9sultat"), True),
    ],
)
def test_the_last_glob_that_names_a_file_or_its_folder_decides(patterns, path, is_chosen):
    assert globs.matcher(patterns)(path) == is_chosen


@pytest.mark.parametrize("pattern", ["!", "a\\", "[z-a]"])
def test_a_malformed_glob_is_refused(pattern):
    with pytest.raises(ValueError, match="not a valid glob"):
        globs.check_pattern(pattern)


@pytest.mark.parametrize(
    ("pattern", "near_miss", "ending"),
    [("*_" * 40 + "*.log", "1_" * 120, ".log"), ("**/a/" * 40 + "b", "a/" * 900, "b")],
)
def test_a_near_miss_of_many_wildcards_is_not_tried_in_every_way(pattern, near_miss, ending):
    matches = globs.matcher([pattern])
    assert not matches(near_miss + "c")
    assert matches(near_miss + ending)
