import pytest

from tests.store.places import FolderStoreUnderTest, S3StoreUnderTest


@pytest.fixture
def folder(tmp_path):
    return FolderStoreUnderTest(tmp_path / "share", tmp_path / "work")


@pytest.fixture
def bucket(s3, tmp_path, monkeypatch):
    for name, value in s3.login.items():
        monkeypatch.setenv(name, value)
    return S3StoreUnderTest(s3, tmp_path / "work")


@pytest.fixture(params=["folder", "bucket"])
def place(request):
    """Run the test once with a store in a folder, and once with a store on S3."""
    return request.getfixturevalue(request.param)
