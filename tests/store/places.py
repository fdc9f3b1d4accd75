"""Stores for tests, with a way round ci-lib to look at them and to damage them."""

import hashlib
import itertools
import os
import time

from ci_lib.config import services
from ci_lib.results.run import StageResult, StoredFile, now
from ci_lib.store import Entry, open_store
from ci_lib.system.cancellation import Deadline

DAY = 86400


def make_entry(folder, *contents, **fields):
    """An entry whose debs, written to `folder`, have these contents."""
    debs = []
    for content in contents:
        sha256 = hashlib.sha256(content).hexdigest()
        debs.append(StoredFile(path=f"packages/lib/{sha256[:8]}.deb", sha256=sha256, size=len(content)))
        (folder / debs[-1].path).parent.mkdir(parents=True, exist_ok=True)
        (folder / debs[-1].path).write_bytes(content)
    usual = {"pipeline": "lib", "stage": "build", "scope": "shared", "key": "k", "parts": {"the image": "1"}}
    result = StageResult(status="passed", packages={"lib": debs})
    return Entry(**{**usual, "created": now(), "run": "run-1", "result": result, **fields})


class StopAfter(Deadline):
    """Calls `action` at the given check."""

    def __init__(self, checks, action=None):
        super().__init__()
        self._left, self._action = itertools.count(checks, -1), action or self.stop.request

    def check(self):
        if next(self._left) == 0:
            self._action()
        super().check()


class Place:
    def __init__(self, config, work):
        self.config, self.work, self.store = config, work, open_store(config)

    def save(self, *contents, running=False, **fields):
        entry = make_entry(self.work, *contents, **fields)
        self.store.save(entry, self.work, Deadline())
        if not running:
            self.store.release(entry.run)
        return entry

    def find(self, key="k", scopes=("shared",), pin_for=None, **options):
        return self.store.find("lib", "build", key, scopes, Deadline(), pin_for=pin_for, **options)

    def fetch(self, entry):
        for file in entry.result.files:
            self.store.fetch(file, self.work / "fetched", Deadline())
        return (self.work / "fetched").read_bytes()

    def prune(self, **options):
        return self.store.prune(Deadline(), **options)

    def keys(self):
        return [entry.key for entry in self.store.listing(Deadline()).entries]


class InFolder(Place):
    def __init__(self, root, work):
        root.mkdir()
        self.root = root
        super().__init__(services.Store(url=str(root)), work)

    def names(self):
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {str(path.relative_to(self.root)): path.stat().st_mtime_ns for path in files}

    def put(self, name, data):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(data)

    def remove(self, name):
        (self.root / name).unlink()

    def unfinished(self):
        return list(self.root.rglob("*.partial"))

    def age(self, seconds):
        """Let that much time pass for all that is there."""
        for name, modified in self.names().items():
            os.utime(self.root / name, (time.time(), modified / 1e9 - seconds))


class OnS3(Place):
    def __init__(self, s3, work):
        self.s3 = s3
        super().__init__(services.Store(url=s3.url, endpoint=s3.endpoint), work)

    def names(self):
        found = self.s3.client.list_objects_v2(Bucket=self.s3.bucket, Prefix=f"{self.s3.prefix}/")
        return {item["Key"].partition("/")[2]: item["LastModified"] for item in found.get("Contents", ())}

    def put(self, name, data):
        self.s3.client.put_object(Bucket=self.s3.bucket, Key=f"{self.s3.prefix}/{name}", Body=data)

    def remove(self, name):
        self.s3.client.delete_object(Bucket=self.s3.bucket, Key=f"{self.s3.prefix}/{name}")

    def unfinished(self):
        return self.s3.client.list_multipart_uploads(Bucket=self.s3.bucket, Prefix=self.s3.prefix).get("Uploads", [])
