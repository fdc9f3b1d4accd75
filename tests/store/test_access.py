"""Addresses, logins and permissions, and stores that are out of reach."""

import os
import socket
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ci_lib.config import services
from ci_lib.errors import Interrupted, ServiceFault, UsageError
from ci_lib.store import layout, open_store
from ci_lib.store import s3 as s3_backend
from ci_lib.system import user_dirs
from ci_lib.system.cancellation import Deadline
from tests.store.places import StopAfter, StoreUnderTest, make_entry


def reopened(bucket, **changes):
    """Open the bucket's store again, with the present variables and with these changes to its configuration."""
    return StoreUnderTest(bucket.config.model_copy(update=changes), bucket.work)


def test_the_machines_own_cache_is_made_at_the_first_save(tmp_path):
    own = StoreUnderTest(None, tmp_path)
    assert not own.store.shared and own.find(pin_for="run") is None and not own.keys()
    assert not user_dirs.cache_folder().exists()
    assert own.save(b"deb") == own.find()


def test_trouble_with_the_machines_own_cache_is_not_a_services(tmp_path):
    user_dirs.cache_folder().write_text("in the way")
    with pytest.raises(OSError):
        StoreUnderTest(None, tmp_path).save(b"deb")


def test_trouble_with_the_target_of_a_fetch_is_not_the_stores(folder):
    entry = folder.save(b"deb")
    (folder.work / "fetched").mkdir()
    with pytest.raises(IsADirectoryError):
        folder.fetch(entry)


def test_a_share_that_is_not_mounted_is_a_fault_and_is_not_made(folder):
    folder.root.rmdir()
    for action in folder.find, folder.save, folder.keys, folder.prune, lambda: folder.store.release("run"):
        with pytest.raises(ServiceFault, match="Mount the share"):
            action()
    assert not folder.root.exists()


def test_a_share_that_cannot_be_written_is_a_fault(folder):
    (folder.root / layout.ROOT).write_text("in the way")
    with pytest.raises(ServiceFault, match=f"cannot use the store {folder.root}: .*Not a directory"):
        folder.save(b"deb")


@pytest.mark.parametrize(("root", "folders", "files"), [(0o1777, 0o777, 0o666), (0o2770, 0o2770, 0o660)])
def test_all_in_a_share_is_as_open_as_its_root_whatever_the_umask(folder, root, folders, files):
    folder.root.chmod(root)
    previous = os.umask(0o077)
    try:
        folder.save(b"deb", running=True)
    finally:
        os.umask(previous)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in folder.root.rglob("*")}
    assert modes == {(True, folders), (False, files)}


def test_all_in_a_share_belongs_to_the_group_of_its_root(folder):
    groups = {54321} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user has one group")
    group = min(groups)
    os.chown(folder.root, -1, group)
    folder.save(b"deb", running=True)
    assert {path.stat().st_gid for path in folder.root.rglob("*")} == {group}


def test_a_file_url_names_a_folder():
    assert open_store(services.Store(url="file:///mnt/my%20share")).location == "/mnt/my share"


@pytest.mark.parametrize("url", ["", "relative", "s3://", "s3://key:hunter2@b/p", "s3://b/../p", "file://host/x"])
def test_a_bad_address_is_refused_by_its_variables_name(monkeypatch, url):
    monkeypatch.setenv("WHERE", url)
    with pytest.raises(UsageError, match=r"store\.url.*WHERE") as caught:
        open_store(services.Store(url={"env": "WHERE"}))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("endpoint", ["", "127.0.0.1", "http://me:hunter2@127.0.0.1", "http://127.0.0.1:99999"])
def test_a_bad_endpoint_is_refused_by_its_variables_name(monkeypatch, endpoint):
    monkeypatch.setenv("WHERE", endpoint)
    with pytest.raises(UsageError, match=r"store\.endpoint.*WHERE") as caught:
        open_store(services.Store(url="s3://bucket", endpoint={"env": "WHERE"}))
    assert "hunter2" not in str(caught.value)


def test_boto3_is_needed_only_for_s3():
    script = """if True:
        import sys
        sys.modules["boto3"] = None
        from ci_lib.config.services import Store
        from ci_lib.store import open_store
        print(open_store(Store(url="/share")).location)
        open_store(Store(url="s3://bucket", endpoint="http://127.0.0.1"))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "/share\n" and "UsageError: a store on S3 needs boto3" in done.stderr
    assert "ci-lib[s3]" in done.stderr


def test_half_a_login_is_refused(bucket, monkeypatch):
    monkeypatch.delenv("CI_LIB_STORE_USER")
    with pytest.raises(UsageError, match="set both"):
        reopened(bucket)


def test_without_a_login_of_ours_boto3_finds_its_own(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", bucket.s3.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", bucket.s3.secret_key)
    for name in services.STORE_LOGIN:
        monkeypatch.delenv(name)
    assert reopened(bucket).save(b"deb") == bucket.find()


@pytest.mark.parametrize("variable", services.STORE_LOGIN)
def test_a_wrong_login_is_a_fault_and_not_a_miss(bucket, monkeypatch, variable):
    monkeypatch.setenv(variable, "hunter2")
    with pytest.raises(ServiceFault, match="refused the login") as caught:
        reopened(bucket).find()
    assert "hunter2" not in str(caught.value)


def test_a_missing_bucket_is_a_fault_and_not_a_miss(bucket):
    with pytest.raises(ServiceFault, match="no such bucket"):
        reopened(bucket, url="s3://no-such-bucket/x").find()


def test_a_server_that_is_down_is_a_fault(bucket, monkeypatch):
    monkeypatch.setattr(s3_backend, "_ATTEMPTS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceFault, match=r"at http://127\.0\.0\.1:\d+: cannot connect"):
            reopened(bucket, endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}").find()


def test_a_signal_ends_the_wait_for_a_silent_server(bucket, monkeypatch):
    monkeypatch.setattr(s3_backend, "_ATTEMPTS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = reopened(bucket, endpoint=f"http://127.0.0.1:{silent.getsockname()[1]}").store
        accepted = []

        def signal_once_connected():
            connection, _address = silent.accept()
            accepted.append(connection)
            deadline.stop.request()

        deadline = StopAfter(1, signal_once_connected)
        with pytest.raises(Interrupted):
            store.find("lib", "build", "k", ["shared"], deadline, pin_for=None)
        accepted[0].close()


def test_a_download_that_breaks_off_is_tried_again_a_few_times(bucket):
    bodies = [b"d", b"de", b"deb", b"d", b"d", b"d"]

    class Breaking(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\n" + bodies.pop(0))

    entry = make_entry(bucket.work, b"deb")
    with HTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            flaky = reopened(bucket, endpoint=f"http://127.0.0.1:{server.server_port}")
            assert flaky.fetch(entry) == b"deb"
            with pytest.raises(ServiceFault, match="cannot use the store"):
                flaky.store.fetch(entry.result.files[0], bucket.work / "again", Deadline())
        finally:
            server.shutdown()
    assert not bodies
