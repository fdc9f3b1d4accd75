"""A ci.yaml that an earlier `ci-lib init` wrote keeps its digest, or its Jenkinsfile would be refused as stale.

templates/first/ holds the files of release 0.1, and templates/second/ the last ones without includes and fragments.
templates/third/ holds the last ones that did not publish, with ck's files merged into one.
Their digests are those of the Jenkinsfiles that the same code generated. None is ever made anew.
"""

from pathlib import Path

import pytest

import ci_lib
from ci_lib.config.digest import digest

TEMPLATES = Path(__file__).with_name("templates")
DIGESTS = dict(line.split() for line in (TEMPLATES / "digests.txt").read_text().splitlines())


@pytest.mark.parametrize("name", DIGESTS)
def test_an_earlier_template_keeps_its_digest(name):
    assert digest(ci_lib.load(TEMPLATES / name)) == DIGESTS[name]
