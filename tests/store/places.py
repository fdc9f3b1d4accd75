"""Stores for tests, with a way round ci-lib to look at them and to damage them."""

import hashlib
import itertools
import os
import time

from ci_lib.config import services
from ci_lib.results.run import StageResult, StoredFile, now
from ci_lib.store import Entry, open_store
from ci_lib.system.cancellation import Deadline

DAY = 24 * 60 * 60


def make_entry(folder, *contents, **fields):
    """Write one deb with each of these contents to `folder`, and return an entry that names them."""
    debs = [_write_deb(folder, content) for content in contents]
    defaults = {
        "pipeline": "lib",
        "stage": "build",
        "scope": "shared",
        "key": "k",
        "parts": {"the image": "1"},
        "created": now(),
        "run": "run-1",
        "result": StageResult(status="passed", packages={"lib": debs}),
    }
    return Entry(**(defaults | fields))


def _write_deb(folder, content):
    sha256 = hashlib.sha256(content).hexdigest()
    deb = StoredFile(path=f"packages/lib/{sha256[:8]}.deb", sha256=sha256, size=len(content))
    path = folder / deb.path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return deb


class StopAfter(Deadline):
    """A deadline that lets `checks` checks pass, and calls `action` at the next. By default that sends a signal."""

    def __init__(self, checks, action=None):
        super().__init__()
        self._countdown = itertools.count(checks, step=-1)
        self._action = action or self.stop.request

    def check(self):
        if next(self._countdown) == 0:
            self._action()
        super().check()


class StoreUnderTest:
    """A store, with short ways to use it as the stage `build` of the pipeline `lib`. Local files go to `work`."""

    def __init__(self, config, work):
        self.config = config
        self.work = work
        self.store = open_store(config)

    def save(self, *contents, running=False, **fields):
        """Save an entry with debs of these contents. It stays pinned only if its run is still `running`."""
        entry = make_entry(self.work, *contents, **fields)
        self.store.save(entry, self.work, Deadline())
        if not running:
            self.store.release(entry.run)
        return entry

    def find(self, key="k", scopes=("shared",), pin_for=None, **options):
        return self.store.find("lib", "build", key, scopes, Deadline(), pin_for=pin_for, **options)

    def fetch(self, entry):
        """Fetch every file of the entry, and return the content of the last."""
        target = self.work / "fetched"
        for file in entry.result.files:
            self.store.fetch(file, target, Deadline())
        return target.read_bytes()

    def prune(self, **options):
        return self.store.prune(Deadline(), **options)

    def keys(self):
        """Return the key of every entry, the most recently used first."""
        listing = self.store.listing(Deadline())
        return [entry.key for entry in listing.entries]


class FolderStoreUnderTest(StoreUnderTest):
    """A store in a shared folder, whose files a test can list and change directly."""

    def __init__(self, root, work):
        root.mkdir()
        self.root = root
        super().__init__(services.Store(url=str(root)), work)

    def names(self):
        """Return the name of every file in the store, with the time when it was written."""
        times = {}
        for path in self.root.rglob("*"):
            if path.is_file():
                name = str(path.relative_to(self.root))
                times[name] = path.stat().st_mtime_ns
        return times

    def put(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def remove(self, name):
        (self.root / name).unlink()

    def unfinished(self):
        """Return the writes that have not ended."""
        return list(self.root.rglob("*.partial"))

    def age(self, seconds):
        """Make every file in the store that much older."""
        for name, modified_ns in self.names().items():
            modified = modified_ns / 1e9 - seconds
            os.utime(self.root / name, (time.time(), modified))


class S3StoreUnderTest(StoreUnderTest):
    """A store in a bucket, whose objects a test can list and change directly."""

    def __init__(self, s3, work):
        self.s3 = s3
        super().__init__(services.Store(url=s3.url, endpoint=s3.endpoint), work)

    def names(self):
        """Return the name of every object in the store, with the time when it was written."""
        prefix = f"{self.s3.prefix}/"
        response = self.s3.client.list_objects_v2(Bucket=self.s3.bucket, Prefix=prefix)
        s3_objects = response.get("Contents", ())
        return {s3_object["Key"].removeprefix(prefix): s3_object["LastModified"] for s3_object in s3_objects}

    def put(self, name, content):
        self.s3.client.put_object(Bucket=self.s3.bucket, Key=f"{self.s3.prefix}/{name}", Body=content)

    def remove(self, name):
        self.s3.client.delete_object(Bucket=self.s3.bucket, Key=f"{self.s3.prefix}/{name}")

    def unfinished(self):
        """Return the uploads that have not ended."""
        response = self.s3.client.list_multipart_uploads(Bucket=self.s3.bucket, Prefix=self.s3.prefix)
        return response.get("Uploads", [])
