"""Buckets and servers that differ from the plain kind."""

import base64
import hashlib
import uuid
from dataclasses import replace

import pytest

from ci_lib.store import layout
from ci_lib.store import s3 as s3_backend
from ci_lib.system.cancellation import Deadline
from tests.store.places import S3StoreUnderTest

LARGE = b"x" * (s3_backend.UPLOAD_PART_BYTES + 1)


def record_requests(place, operation):
    """Return a list that gets the arguments of each such request of the store."""
    requests = []
    events = place.store._backend._client.meta.events
    events.register(f"provide-client-params.s3.{operation}", lambda params, **_: requests.append(dict(params)))
    return requests


def test_prune_says_that_a_bucket_with_versions_frees_nothing(project, bucket, s3):
    versioned = replace(s3, bucket=uuid.uuid4().hex)
    s3.client.create_bucket(Bucket=versioned.bucket)
    s3.client.put_bucket_versioning(Bucket=versioned.bucket, VersioningConfiguration={"Status": "Enabled"})
    project.configure({"a": {"run": "true"}}, store={"url": versioned.url, "endpoint": s3.endpoint})

    assert "frees no space" in project.cli("cache", "prune", "--dry-run").stdout
    assert not bucket.store.keeps_removed_files(Deadline())


def test_every_upload_has_the_checksum_that_object_lock_demands(bucket):
    objects = record_requests(bucket, "PutObject")
    parts = record_requests(bucket, "UploadPart")

    assert bucket.fetch(bucket.save(LARGE)) == LARGE

    assert objects and parts
    for request in objects + parts:
        assert base64.b64decode(request["ContentMD5"]) == hashlib.md5(request["Body"]).digest()


@pytest.mark.parametrize("setting", [None, "when_supported"])
def test_the_users_choice_of_checksums_is_kept(bucket, monkeypatch, setting):
    if setting:
        monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", setting)

    assert bucket.fetch(bucket.save(LARGE)) == LARGE
    assert bucket.store._backend._client.meta.config.request_checksum_calculation == (setting or "when_required")


def test_a_directory_bucket_is_listed_by_folders_alone(bucket, s3, monkeypatch):
    # boto3 would log in to a bucket with the real ending in a way that only Amazon knows.
    monkeypatch.setattr(s3_backend, "_DIRECTORY_BUCKET_SUFFIX", s3.bucket)
    place = S3StoreUnderTest(s3, bucket.work)
    listings = record_requests(place, "ListObjectsV2")
    uploads = record_requests(place, "PutObject")

    place.save(b"kept", key="pinned", run="other", running=True)
    entry = place.save(b"deb")
    assert place.find(verify=False) == entry
    place.prune(max_size=0)

    assert place.keys() == ["pinned"]
    assert all(request["Prefix"].endswith("/") for request in listings)
    assert not any("ContentMD5" in request for request in uploads)


def test_unfinished_uploads_are_listed_without_a_prefix_and_only_the_stores_own_count(bucket, s3):
    listings = record_requests(bucket, "ListMultipartUploads")
    name = layout.blob_path("0" * 64)
    for key in f"{s3.prefix}/{name}", name:
        upload = s3.client.create_multipart_upload(Bucket=s3.bucket, Key=key)
        s3.client.upload_part(Bucket=s3.bucket, Key=key, UploadId=upload["UploadId"], PartNumber=1, Body=b"x")

    partials = bucket.store._backend.partials(layout.ROOT, Deadline())

    assert [partial.name for partial in partials] == [name]
    assert "Prefix" not in listings[0]
