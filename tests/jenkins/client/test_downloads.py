import gzip
import random
from dataclasses import replace

import pytest

from ci_lib.errors import Interrupted, ServiceFault, UsageError
from ci_lib.jenkins.client import MissingArtifact, open_build
from ci_lib.system.cancellation import Deadline
from tests.support.rest.replies import Reply
from tests.support.rest.state import Run

DEB = random.Random(0).randbytes(300_000)
NAME = "packages/a b#1+ü%41?.deb"


@pytest.fixture
def build(fake_jenkins):
    return open_build(fake_jenkins.add("a/lib/feature%2Fx", Run(artifacts={NAME: DEB, "a.gz": gzip.compress(DEB)})))


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out" / "file"


def cut(reply):
    return replace(reply, cut=70_000)


def zipped(reply):
    return Reply(200, gzip.compress(reply.body), {"Content-Encoding": "gzip", "Content-Length": None})


def test_binary_content_served_as_text_arrives_unchanged_with_progress(build, target):
    seen = []
    build.download_artifact(NAME, target, Deadline(), seen.append, len(DEB))
    assert target.read_bytes() == DEB
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] == len(DEB)


def test_compression_on_the_way_is_undone_but_not_that_of_the_file(fake_jenkins, build):
    fake_jenkins.inject(".deb", zipped)
    assert build.read_artifact(NAME, len(DEB)) == DEB
    assert gzip.decompress(build.read_artifact("a.gz", 10**6)) == DEB


def test_a_reply_cut_short_is_resumed(fake_jenkins, build, target):
    fake_jenkins.inject(".deb", cut, times=99)
    build.download_artifact(NAME, target, Deadline())
    assert target.read_bytes() == DEB
    assert all("Range" in request.headers for request in fake_jenkins.requests[1:])


def test_a_cut_after_the_last_byte_is_resumed_too(fake_jenkins, build):
    fake_jenkins.inject(".deb", lambda reply: Reply(200, DEB[: 1 << 16], reply.headers | {"Content-Length": 10**6}))
    fake_jenkins.job("a/lib/feature%2Fx").runs[1].artifacts[NAME] = DEB[: 1 << 16]
    assert build.read_artifact(NAME, len(DEB)) == DEB[: 1 << 16]


@pytest.mark.parametrize(
    "second", [lambda _: Reply(200, DEB), lambda reply: Reply(206, DEB, {"Content-Range": "bytes 0-9/10"})]
)
def test_a_server_that_cannot_resume_is_read_from_the_start(fake_jenkins, build, second):
    fake_jenkins.inject(".deb", cut)
    fake_jenkins.inject(".deb", second)
    assert build.read_artifact(NAME, len(DEB)) == DEB
    assert "Range" in fake_jenkins.requests[1].headers


@pytest.mark.parametrize(
    ("trouble", "size", "message"),
    [
        (lambda _: cut(Reply(200, DEB)), None, "cut short"),
        (lambda reply: cut(zipped(reply)), None, "cut short"),
        (lambda _: cut(Reply(200, DEB, {"Content-Length": None})), len(DEB), "ended after 70,000 of 300,000 bytes"),
        (lambda reply: reply, 100_000, "larger than the 100,000 bytes"),
        (zipped, 0, "larger than the 0 bytes"),
        (lambda _: Reply(200, DEB, {"Content-Encoding": "br"}), None, "encoding 'br'"),
    ],
)
def test_a_download_that_stays_wrong_leaves_the_old_file(fake_jenkins, build, target, trouble, size, message):
    target.parent.mkdir()
    target.write_text("old")
    fake_jenkins.inject(".deb", trouble, times=99)
    seen = [0]
    with pytest.raises(ServiceFault, match=message):
        build.download_artifact(NAME, target, Deadline(), seen.append, size)
    assert [path.read_text() for path in target.parent.iterdir()] == ["old"]
    assert size is None or max(seen) <= size


def test_a_signal_ends_a_download(build, target):
    watch = Deadline()
    with pytest.raises(Interrupted):
        build.download_artifact(NAME, target, watch, lambda _: watch.stop.request())
    assert not list(target.parent.iterdir())


def test_a_missing_artifact_says_why_it_may_be(fake_jenkins, build):
    with pytest.raises(MissingArtifact, match="old artifacts get discarded"):
        build.read_artifact("run.json", 10)
    with pytest.raises(MissingArtifact, match="still running"):
        open_build(fake_jenkins.add("lib", Run(building=True))).read_artifact("run.json", 10)
    with pytest.raises(UsageError, match="there is no build"):
        replace(build, number=9).read_artifact("run.json", 10)


@pytest.mark.parametrize("path", ["../../config.xml", "/file", "a/./b", "", "a\0"])
def test_a_path_outside_the_artifacts_is_never_asked_for(fake_jenkins, build, path):
    with pytest.raises(UsageError, match="not a path inside"):
        build.read_artifact(path, 10)
    assert not fake_jenkins.requests
