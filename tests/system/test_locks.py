"""Locks on file systems that several machines share. A changed `flock` stands in for NFS."""

import errno
import fcntl
import os
import stat
import time

import pytest

from ci_lib.errors import ConfigurationFault
from ci_lib.system import locks, machine
from ci_lib.system.folder_locks import FolderLock

REAL_FLOCK = fcntl.flock


def nfs_flock(descriptor, operation):
    """Lock as a second client of NFS does: it sees no lock on a folder, and locks only files that it may write."""
    if stat.S_ISDIR(os.fstat(descriptor).st_mode):
        return
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    if operation & fcntl.LOCK_EX and is_read_only:
        raise OSError(errno.EBADF, "Bad file descriptor")
    REAL_FLOCK(descriptor, operation)


def become_another_machine(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    monkeypatch.setattr(locks, "machine_identity", lambda: "another-identity")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


@pytest.fixture
def held(folder):
    lock = FolderLock(folder)
    assert lock.try_acquire()
    yield lock
    lock.release()


def can_take_over(folder):
    lock = FolderLock(folder)
    try:
        return lock.try_acquire_if_abandoned()
    finally:
        lock.release_for_another_try()


def test_a_file_can_be_locked_on_nfs_by_any_user(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", nfs_flock)
    lock = locks.Lock(tmp_path / "a.lock")
    assert lock.try_acquire()
    assert locks.is_held(lock.path)
    assert not locks.Lock(lock.path).try_acquire()
    assert stat.S_IMODE(lock.path.stat().st_mode) == 0o666
    lock.release()
    assert not locks.is_held(lock.path)


def test_a_file_system_without_locks_is_no_fault_of_the_node(folder, monkeypatch):
    def refuse(_descriptor, _operation):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(ConfigurationFault, match=r"No locks available. Use a local disk"):
        FolderLock(folder).try_acquire()


def test_a_second_client_of_nfs_sees_that_a_folder_is_locked(held, monkeypatch):
    monkeypatch.setattr("fcntl.flock", nfs_flock)
    assert not FolderLock(held.folder).try_acquire()
    assert not can_take_over(held.folder)


def test_a_machine_that_sees_no_lock_leaves_anothers_folder_alone_for_a_week(held, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda _descriptor, _operation: None)
    become_another_machine(monkeypatch)
    assert not can_take_over(held.folder)
    eight_days_ago = time.time() - 8 * 24 * 3600
    os.utime(held.folder, (eight_days_ago, eight_days_ago))
    assert can_take_over(held.folder)


def test_a_new_container_of_the_same_host_clears_up_after_a_dead_one(held, monkeypatch):
    held.release_for_another_try()
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    assert can_take_over(held.folder)


def test_the_first_releases_lock_on_a_folder_is_respected_and_respects_ours(folder):
    first_releases = locks.Lock(folder)
    assert first_releases.try_acquire(create=False)
    assert not can_take_over(folder)
    first_releases.release()

    ours = FolderLock(folder)
    assert ours.try_acquire_if_abandoned()
    assert not first_releases.try_acquire(create=False)
    ours.remove_folder()
    assert not folder.exists()


@pytest.mark.parametrize(("kind", "is_taken_over"), [("ext4", True), ("nfs4", False), ("fuse.sshfs", False)])
def test_a_folder_that_names_no_machine_is_taken_over_only_on_a_local_disk(folder, monkeypatch, kind, is_taken_over):
    device = folder.stat().st_dev
    mounts = folder.with_name("mountinfo")
    mounts.write_text(f"36 35 {os.major(device)}:{os.minor(device)} / /home rw shared:1 - {kind} server:/home rw\n")
    monkeypatch.setattr(machine, "_MOUNTS", mounts)
    assert can_take_over(folder) == is_taken_over
