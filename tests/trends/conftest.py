import pytest

from ci_lib.database.model import Database


@pytest.fixture
def sqlite(tmp_path):
    """An SQLite database whose file is not there yet."""
    return Database(f"sqlite:///{tmp_path}/history.sqlite")


@pytest.fixture
def out(tmp_path):
    """The folder of the site."""
    return tmp_path / "site"
