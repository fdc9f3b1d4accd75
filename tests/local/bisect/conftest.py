import pytest

from tests.local.bisect.histories import Library


@pytest.fixture
def library(project, tmp_path):
    return Library(project, tmp_path)
