import pytest


@pytest.fixture
def pauses(github, monkeypatch):
    """Return a list that gets the length of each pause. In place of sleeping, the fake GitHub's clock moves on."""
    seconds = []

    def skip(pause):
        seconds.append(pause)
        github.clock_offset += pause

    monkeypatch.setattr("time.sleep", skip)
    return seconds
