"""A repository in a folder, as real apt sees it."""

import errno
import hashlib
import os
import time
from datetime import timedelta

import pytest

from ci_lib.apt import repository as repository_module
from ci_lib.errors import ConfigurationFault, ServiceFault, StageFailed
from ci_lib.results.run import now
from ci_lib.store.folder import FolderBackend
from tests.apt.publishing import apt_config, outcomes, publish_debs
from tests.support.apt import AptClient, client_of, files_in, make_deb, make_key, serving

pytestmark = pytest.mark.usefixtures("apt_key")


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "repository"


@pytest.fixture
def no_waiting(monkeypatch):
    """Only a client of a web server needs a second between two publications."""
    monkeypatch.setattr(repository_module.Repository, "_wait_for_next_second", lambda *_: None)


def pooled_debs(repository):
    return sorted(path.name for path in repository.glob("pool/**/*.deb"))


def test_apt_gets_the_very_bytes_of_each_kind_of_deb(tmp_path, repository):
    description = "Homepage: https://example.com/\u00fc\nX-Long: first\n second\n .\n third\n"
    debs = {
        "libgemm++1": make_deb(tmp_path, "libgemm++1", "2:1.0~rc1+5.gabc-1", architecture="amd64", compression="zstd"),
        "gemm-doc": make_deb(tmp_path, "gemm-doc", fields=description, compression="xz"),
    }
    for_arm = make_deb(tmp_path, "libgemm++1", "2:1.0", architecture="arm64")

    publication = publish_debs(apt_config(repository), *debs.values(), for_arm)

    client = client_of(repository)
    assert outcomes(publication) == ["added"] * 3
    assert {package: client.download(package) for package in debs} == {k: v.read_bytes() for k, v in debs.items()}
    assert description in client.run("apt-cache", "show", "gemm-doc").stdout
    assert [deb.path for deb in publication.debs if "+" in deb.path] == []
    assert "Package: gemm-doc" in (repository / "dists/stable/main/binary-arm64/Packages").read_text()


def test_a_client_of_a_web_server_sees_each_of_several_quick_publications(tmp_path, repository):
    with serving(tmp_path) as url:
        config = apt_config(repository, public_url=f"{url}/repository/")
        publish_debs(config, make_deb(tmp_path, version="1"))
        client = client_of(repository)
        for version in "234":
            publish_debs(config, make_deb(tmp_path, version=version))
            update = client.try_update()
            assert client.versions("gemm")[0] == version, update.stdout


def test_apt_needs_only_the_indexes_that_lie_under_their_hashes(tmp_path, repository):
    with serving(repository) as url:
        publish_debs(apt_config(repository, public_url=url), make_deb(tmp_path))
        for plain_index in repository.glob("dists/stable/main/*/Packages*"):
            plain_index.unlink()

        assert client_of(repository).versions("gemm") == ["1.0"]


@pytest.mark.parametrize("pattern", ["pool/**/*.deb", "dists/stable/main/*/by-hash/SHA256/*", "dists/*/InRelease"])
def test_apt_refuses_a_changed_byte(tmp_path, repository, pattern):
    with serving(repository) as url:
        publish_debs(apt_config(repository, public_url=url), make_deb(tmp_path))
        for plain_index in repository.glob("dists/stable/main/*/Packages*"):
            plain_index.unlink()
        for path in repository.glob(pattern):
            content = bytearray(path.read_bytes())
            content[60] ^= 1
            path.write_bytes(content)

        client = AptClient(tmp_path / "client", (repository / "stable.sources").read_text())
        output = client.try_update().stdout + client.try_download("gemm").stdout

    assert "Hash Sum mismatch" in output or "BADSIG" in output
    assert list(client.root.glob("*.deb")) == []


def test_repeating_a_publication_changes_nothing(tmp_path, repository):
    deb = make_deb(tmp_path)
    publish_debs(apt_config(repository), deb)
    before = files_in(repository)

    assert outcomes(publish_debs(apt_config(repository), deb, deb)) == ["present"]
    assert files_in(repository) == before


def test_repeating_a_publication_restores_what_is_lost(tmp_path, repository):
    deb = make_deb(tmp_path)
    [published] = publish_debs(apt_config(repository), deb).debs
    before = files_in(repository)
    for name in published.path, "key.asc", "stable.sources", "dists/stable/main/binary-amd64/Packages":
        (repository / name).unlink()

    publish_debs(apt_config(repository), deb)

    assert files_in(repository) == before


@pytest.mark.parametrize(("version", "architecture"), [("1.0", "amd64"), ("0:1.00-0", "amd64"), ("1.0", "all")])
def test_other_bytes_under_a_published_version_are_refused_with_all_beside_them(
    tmp_path, repository, version, architecture
):
    publish_debs(apt_config(repository), make_deb(tmp_path, architecture="amd64"))
    before = files_in(repository)
    other = make_deb(tmp_path, version=version, architecture=architecture, content="other")

    with pytest.raises(StageFailed, match="is published already, with other bytes"):
        publish_debs(apt_config(repository), make_deb(tmp_path, "innocent"), other)

    assert files_in(repository) == before


def test_builds_for_two_gpus_need_a_component_or_a_suite_each(tmp_path, repository, no_waiting):
    debs = {gpu: make_deb(tmp_path, version="1.0", content=gpu) for gpu in ("gfx90a", "gfx942", "sm_90")}
    publish_debs(apt_config(repository), debs["gfx90a"], gpus=["gfx90a"])

    with pytest.raises(StageFailed, match=r"gemm 2\.0 is built for gfx942, but gemm 1\.0 .* for gfx90a"):
        publish_debs(apt_config(repository), make_deb(tmp_path, version="2.0"), gpus=["gfx942"])
    with pytest.raises(StageFailed, match="two different debs of the package gemm"):
        publish_debs(apt_config(repository, component="both"), debs["gfx90a"], debs["gfx942"])
    publish_debs(apt_config(repository, component="gfx942"), debs["gfx942"], gpus=["gfx942"])
    publish_debs(apt_config(repository, suite="cuda"), debs["sm_90"], gpus=["sm_90"])

    for gpu, sources in {"gfx90a": "stable", "gfx942": "stable-gfx942", "sm_90": "cuda"}.items():
        assert client_of(repository, f"{sources}.sources").download("gemm") == debs[gpu].read_bytes()
    for_more_gpus = make_deb(tmp_path, version="2.0")
    assert outcomes(publish_debs(apt_config(repository), for_more_gpus, gpus=["gfx90a", "gfx950"])) == ["added"]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"fields": "Depends: k >= 1.2.0\n"}, "'Depends' field"),
        ({"fields": "\nPackage: second\nVersion: 1\n"}, "several package"),
        ({"version": "latest"}, "[Vv]ersion"),
        ({"architecture": "../x"}, "Architecture"),
    ],
)
def test_a_deb_that_would_break_apt_is_refused(tmp_path, repository, keys, problem):
    with pytest.raises(StageFailed, match=f"package.deb cannot be published: .*{problem}"):
        publish_debs(apt_config(repository), make_deb(tmp_path, **keys))

    assert not repository.exists()


def test_a_deb_cannot_say_where_it_lies(tmp_path, repository):
    deb = make_deb(tmp_path, fields="X-Note: kept\nsha256: 00\nSHA512: 00\n")
    publish_debs(apt_config(repository), deb)

    assert client_of(repository).download("gemm") == deb.read_bytes()


def test_the_signature_covers_the_provenance(tmp_path, repository):
    [deb] = publish_debs(apt_config(repository), make_deb(tmp_path)).debs

    provenance_hash = hashlib.sha256((repository / f"{deb.path}.intoto.jsonl").read_bytes()).hexdigest()
    assert f"Provenance-Sha256: {provenance_hash}" in client_of(repository).run("apt-cache", "show", "gemm").stdout


def test_keep_takes_old_versions_out_of_the_index_and_removes_their_files_after_the_grace(
    tmp_path, repository, monkeypatch, no_waiting
):
    config = apt_config(repository, keep=2, grace="1h")
    debs = {version: make_deb(tmp_path, version=version) for version in ("1.9", "1.10~rc1", "1.10")}
    publish_debs(config, debs["1.10~rc1"], make_deb(tmp_path, "other", "0.1"))
    publish_debs(config, debs["1.9"])
    stale_client = client_of(repository)

    assert publish_debs(config, debs["1.10"]).pruned == ("gemm 1.9",)
    assert client_of(repository).versions("gemm") == ["1.10", "1.10~rc1"]
    assert stale_client.download("gemm=1.9") == debs["1.9"].read_bytes()

    monkeypatch.setattr(repository_module, "now", lambda: now() + timedelta(minutes=61))
    assert outcomes(publish_debs(config, debs["1.9"])) == ["too-old"]
    assert pooled_debs(repository) == ["gemm_1.10_all.deb", "gemm_1.10~rc1_all.deb", "other_0.1_all.deb"]
    assert len(list(repository.glob("pool/stable/main/*"))) == 3
    assert len(list(repository.glob("dists/stable/main/binary-all/by-hash/SHA256/*"))) == 2


def test_keep_spares_the_version_on_which_a_kept_package_depends(tmp_path, repository, no_waiting):
    config = apt_config(repository, keep=1)
    publish_debs(config, make_deb(tmp_path, version="1"), make_deb(tmp_path, "tool", fields="Depends: gemm (= 1)\n"))
    publish_debs(config, make_deb(tmp_path, version="2"))
    publish_debs(config, make_deb(tmp_path, version="3"))

    assert client_of(repository).versions("gemm") == ["3", "1"]


def test_only_old_uploads_that_no_index_lists_are_removed(tmp_path, repository):
    deb = make_deb(tmp_path)
    publish_debs(apt_config(repository), deb)
    abandoned, of_another_tool, under_way = (
        repository / "pool/stable" / name
        for name in ("main/0123456789ab/abandoned.deb", "g/gemm/foreign.deb", "main/ba9876543210/young.deb")
    )
    for path in abandoned, of_another_tool, under_way:
        path.parent.mkdir(parents=True)
        path.touch()
    two_days_ago = time.time() - 2 * 24 * 3600
    for path in repository.rglob("*"):
        if path != under_way:
            os.utime(path, (two_days_ago, two_days_ago))

    publish_debs(apt_config(repository), deb)

    assert pooled_debs(repository) == ["foreign.deb", "gemm_1.0_all.deb", "young.deb"]
    assert client_of(repository).versions("gemm") == ["1.0"]


@pytest.mark.parametrize(
    ("pattern", "content", "problem"),
    [
        ("dists/stable/InRelease", b"Suite: stable\n", "signed with another key, or has been altered"),
        ("dists/stable/InRelease", None, "has indexes, but no InRelease"),
        ("dists/stable/main/*/by-hash/SHA256/*", b"Package: intruder\n", "is missing or has been altered"),
        ("dists/stable/ci-lib/by-hash/SHA256/*", None, "is missing or has been altered"),
    ],
)
def test_a_damaged_suite_is_neither_signed_again_nor_started_afresh(tmp_path, repository, pattern, content, problem):
    publish_debs(apt_config(repository), make_deb(tmp_path))
    for path in repository.glob(pattern):
        path.unlink()
        if content:
            path.write_bytes(content)
    before = files_in(repository)

    with pytest.raises(ConfigurationFault, match=problem):
        publish_debs(apt_config(repository), make_deb(tmp_path, version="2.0"))

    assert files_in(repository) == before


def test_a_key_is_changed_by_signing_with_both_for_a_while(tmp_path, repository, apt_key, secret_key, no_waiting):
    deb = make_deb(tmp_path)
    publish_debs(apt_config(repository), deb)
    old_client = client_of(repository)
    new_key = make_key("new")

    apt_key.write_bytes(new_key)
    for suite in "stable", "testing":
        with pytest.raises(ConfigurationFault, match=r"signed with another key.* both the old and the new key"):
            publish_debs(apt_config(repository, suite=suite), deb)

    apt_key.write_bytes(secret_key + new_key)
    publish_debs(apt_config(repository), deb)
    new_client = client_of(repository)
    assert old_client.try_update().returncode == 0

    apt_key.write_bytes(new_key)
    publish_debs(apt_config(repository), make_deb(tmp_path, version="2.0"))
    assert new_client.update().versions("gemm") == ["2.0", "1.0"]
    assert "NO_PUBKEY" in old_client.try_update().stdout


def test_a_web_server_can_read_a_repository_that_was_made_under_a_private_umask(tmp_path, repository):
    deb = make_deb(tmp_path)
    old_umask = os.umask(0o077)
    try:
        publish_debs(apt_config(repository), deb)
    finally:
        os.umask(old_umask)

    assert [path for path in [repository, *repository.rglob("*")] if not path.stat().st_mode & 0o004] == []


def test_a_short_grace_spares_the_indexes_that_a_client_is_about_to_read(tmp_path, repository, no_waiting):
    config = apt_config(repository, keep=1, grace="1s")
    publish_debs(config, make_deb(tmp_path, version="1"))
    first_indexes = list(repository.glob("dists/**/by-hash/SHA256/*"))

    for version in "2", "3":
        publish_debs(config, make_deb(tmp_path, version=version))

    assert pooled_debs(repository) == ["gemm_2_all.deb", "gemm_3_all.deb"]
    assert [path.exists() for path in first_indexes] == [True] * 5


def test_a_new_key_reaches_the_users_of_every_component(tmp_path, repository, apt_key, no_waiting):
    deb = make_deb(tmp_path)
    publish_debs(apt_config(repository, component="gfx90a"), deb)
    new_key = make_key("new")
    apt_key.write_bytes(apt_key.read_bytes() + new_key)
    publish_debs(apt_config(repository, component="gfx942"), deb)
    sources = (repository / "stable-gfx90a.sources").read_text()

    apt_key.write_bytes(new_key)
    publish_debs(apt_config(repository, component="gfx942"), deb)

    assert AptClient(tmp_path / "client", sources).update().versions("gemm") == ["1.0"]


def test_a_publication_that_meets_a_full_disk_leaves_no_deb_behind(tmp_path, repository, monkeypatch):
    write = FolderBackend._write_new_file
    written_paths = []

    def write_until_full(backend, path, *arguments):
        written_paths.append(path)
        if len(written_paths) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(backend, path, *arguments)

    monkeypatch.setattr(FolderBackend, "_write_new_file", write_until_full)
    with pytest.raises(ServiceFault, match="No space left"):
        publish_debs(apt_config(repository), make_deb(tmp_path), make_deb(tmp_path, "other"))

    assert files_in(repository) == {}
