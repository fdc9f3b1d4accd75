"""A run's report links to the published trends."""

import pytest

from ci_lib.errors import ConfigError
from tests.report.reading import read

STAGES = {"build": {"run": "true"}}
URL = "https://jenkins.example.com/job/ck%20trends/lastSuccessfulBuild/artifact/trends/index.html"


@pytest.mark.parametrize("page", ["index.html", "summary.md"])
def test_the_report_links_to_the_site_only_if_it_has_an_address(project, page):
    project.configure(STAGES).commit()
    links_without_address = read(project.run().folder, page).values("href")

    project.configure(STAGES, trends={"url": URL}).commit()
    links = read(project.run().folder, page).values("href")

    assert set(links) - set(links_without_address) == {URL}


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("trends/index.html", "a URL like https://"),
        ("file:///srv/trends/index.html", "a URL like https://"),
        ("https://example.com/ck trends/", "%20"),
        ("https://user:secret@example.com/", "holds a password"),
    ],
)
def test_an_address_that_cannot_be_linked_to_is_refused(project, url, problem):
    with pytest.raises(ConfigError, match=problem):
        project.configure(STAGES, trends={"url": url}).load()
