import io
import os
import random

import pytest

from ci_lib.errors import Interrupted
from ci_lib.system.cancellation import Deadline
from ci_lib.system.files import CHUNK, copy_stream, remove_tree


@pytest.mark.parametrize("size", [0, 3, CHUNK, 2 * CHUNK + 1])
def test_a_stream_is_copied_from_its_position_to_its_end(size):
    content = random.Random(0).randbytes(size)
    source = io.BytesIO(b"header" + content)
    source.seek(len(b"header"))
    target = io.BytesIO()
    copy_stream(source, target, Deadline().check)
    assert target.getvalue() == content


def test_a_copy_can_be_stopped_between_two_chunks():
    target = io.BytesIO()

    def stop_after_first_chunk():
        if target.tell() > 0:
            raise Interrupted

    with pytest.raises(Interrupted):
        copy_stream(io.BytesIO(bytes(3 * CHUNK)), target, stop_after_first_chunk)
    assert target.tell() == CHUNK


def test_a_tree_is_removed_without_following_its_links(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").touch()
    closed = tmp_path / "tree/closed"
    (closed / "inner").mkdir(parents=True)
    (closed / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(closed / "pipe")
    closed.chmod(0)
    remove_tree(tmp_path / "tree")
    assert sorted(tmp_path.glob("[ot]*/**/*")) == [tmp_path / "outside/file"]
    assert not (tmp_path / "tree").exists()
