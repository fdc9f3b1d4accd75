"""What a stage's result takes from the machine that runs it: the host's toolchain, mounted data and the GPUs."""

import hashlib
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_lib.cache.host import Host
from ci_lib.cache.scripts import ScriptNames
from ci_lib.cache.sources import Sources
from ci_lib.config.containers import Mount
from ci_lib.errors import Fault
from ci_lib.gpu.listing import host_cards
from ci_lib.gpu.selection import require_suitable_cards
from ci_lib.gpu.vendors import VENDORS
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import GpuInfo
from ci_lib.system import files, walking
from ci_lib.system.cancellation import Deadline
from ci_lib.system.machine import node_name
from ci_lib.workspace.snapshot import STATE_FOLDER

# What counts of the machine, under labels that tell a user what each value is.
Facts = Mapping[str, object]

_WRITABLE_MOUNTS = "the files in the writable mounts"
_WRITTEN_BY_STAGE = "written by the stage"
# Up to this size a mount counts by its content. Beyond it, reading would cost too much, and the files' times count.
_MOST_READ_BYTES = 64 * 1024 * 1024
_KERNEL_FOLDERS = ("/dev", "/proc", "/run", "/sys")


@dataclass
class Machine:
    """This machine, as one stage would find it. Each fact is read once, and must be asked for before the stage runs."""

    job: Job
    plan: Plan
    script_names: ScriptNames
    sources: Sources
    in_container: bool
    # A relative mount starts from here.
    checkout: Path

    @property
    def deadline(self) -> Deadline:
        return self.sources.deadline

    def dependency(self) -> str | None:
        """Return what the stage takes from its machine, for a message. Any machine gives the same answer."""
        if not self._counts:
            return None
        if self.job.stage.gpu:
            return "GPU"
        if self.in_container:
            return "mounts" if self._mounts else None
        if self.job.image:
            # This machine would ignore the image, but the next one may not.
            return "runtime"
        return self._host.dependency()

    def expected_gpus(self) -> Sequence[GpuInfo] | None:
        """Return the cards that the stage would get if all were free, or None if the host's own tool cannot tell."""
        request = self.job.stage.gpu
        if not request or not self._counts or request.vendor not in VENDORS:
            return ()
        vendor = VENDORS[request.vendor]
        cards = host_cards(vendor, self.deadline)
        if isinstance(cards, Fault):
            return None
        try:
            suitable_cards = require_suitable_cards(vendor, cards, request, self.job.variables)
        except Fault:
            return None
        return suitable_cards if request.takes_all else suitable_cards[: request.minimum_count]

    def possible_facts(self, gpus: Sequence[GpuInfo]) -> list[Facts]:
        """Return each set of facts under which a pass would hold for this machine with these cards."""
        facts = {**self._facts_before_stage, **self._gpu_facts(gpus)}
        if _WRITABLE_MOUNTS not in facts:
            return [facts]
        return [facts, {**facts, _WRITABLE_MOUNTS: _WRITTEN_BY_STAGE}]

    def facts_after_pass(self, gpus: Sequence[GpuInfo]) -> Facts:
        """Return the facts under which the stage's pass is stored."""
        if self._counts and not self.in_container:
            return {**self._host.facts_after_pass(), **self._gpu_facts(gpus)}
        facts = {**self._facts_before_stage, **self._gpu_facts(gpus)}
        # A folder that the stage writes to is its scratch space or its own cache, which is never the same twice.
        if _WRITABLE_MOUNTS in facts and facts[_WRITABLE_MOUNTS] != self._digests_of_writable_mounts():
            facts[_WRITABLE_MOUNTS] = _WRITTEN_BY_STAGE
        return facts

    def read_facts(self) -> None:
        """Read the facts at once, since the stage may change them."""
        _ = self._facts_before_stage

    @property
    def _counts(self) -> bool:
        assert self.job.stage.cache
        return self.job.stage.cache.machine

    @cached_property
    def _facts_before_stage(self) -> Facts:
        if not self._counts:
            return {}
        if self.in_container:
            return {**_processor_facts(), **self._mount_facts()}
        return self._host.facts()

    @cached_property
    def _host(self) -> Host:
        return Host(self.job, self.plan, self.script_names, self.sources)

    def _gpu_facts(self, gpus: Sequence[GpuInfo]) -> Facts:
        request = self.job.stage.gpu
        if not request or not self._counts:
            return {}
        if request.vendor not in VENDORS:
            # Nothing tells the model of such a card, so its machine stands for it.
            return {"the GPU's machine": node_name()}
        return {"the GPU model": sorted((gpu.arch, gpu.model, gpu.compute_units or 0) for gpu in gpus)}

    @property
    def _mounts(self) -> list[Mount]:
        container = self.job.stage.container
        mounts = container.mounts if container else None
        return [mount for mount in mounts or () if not _belongs_to_kernel(mount.source)]

    def _mount_facts(self) -> Facts:
        facts: dict[str, object] = {}
        for mount in self._mounts:
            if mount.read_only:
                facts[f"the files in the mount {mount.target}"] = self._digest_of(mount)
        writable_digests = self._digests_of_writable_mounts()
        if writable_digests:
            facts[_WRITABLE_MOUNTS] = writable_digests
        return facts

    def _digests_of_writable_mounts(self) -> list[str | None]:
        return [self._digest_of(mount) for mount in self._mounts if not mount.read_only]

    def _digest_of(self, mount: Mount) -> str | None:
        source = self.checkout / mount.source
        if mount.source.startswith("~/"):
            source = Path.home() / mount.source.removeprefix("~/")
        is_forbidden = not os.path.isabs(mount.source) and not self.plan.trust.may_mount_outside_checkout
        if is_forbidden and not files.is_inside(source, self.checkout):
            return None
        return _digest_of_data(Path(os.path.realpath(source)), self.deadline)


def _processor_facts() -> Facts:
    """One image's name can stand for a build for each kind of processor. Keys without this part are those of x86-64."""
    if platform.machine() == "x86_64":
        return {}
    return {"the kind of processor": platform.machine()}


def _belongs_to_kernel(source: str) -> bool:
    return any(Path(source).is_relative_to(folder) for folder in _KERNEL_FOLDERS)


def _digest_of_data(source: Path, deadline: Deadline) -> str | None:
    """Return the digest of a file or of all that a folder holds, or None if there is neither."""
    if os.path.isfile(source):
        return _digest_of_files(source.parent, [source.name], deadline)
    if not os.path.isdir(source):
        return None

    def is_bookkeeping(name: str) -> bool:
        deadline.check()
        return os.path.basename(name) in (".git", STATE_FOLDER)

    entries = walking.walk(source, on_error=walking.ignore_error, skip=is_bookkeeping)
    names = [entry.name for entry in entries if not entry.is_folder and not entry.is_special]
    return _digest_of_files(source, names, deadline)


def _digest_of_files(folder: Path, names: Iterable[str], deadline: Deadline) -> str:
    statuses = {}
    for name in names:
        deadline.check()
        statuses[name] = os.lstat(f"{folder}/{name}")
    is_small = sum(status.st_size for status in statuses.values()) <= _MOST_READ_BYTES

    digest = hashlib.sha256()
    for name, status in statuses.items():
        path = folder / name
        if path.is_symlink():
            content = os.readlink(path)
        elif is_small and os.access(path, os.R_OK):
            content = files.sha256_of(path, deadline.check)
        else:
            content = f"{status.st_size} {status.st_mtime_ns}"
        digest.update(os.fsencode(f"{name}\0{content}\0"))
    return digest.hexdigest()
