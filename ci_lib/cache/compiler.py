"""A stage's compiler cache: ccache or sccache, kept on this machine and perhaps in Redis."""

import json
import shlex
import socket
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from ci_lib.config.caching import CompilerCache
from ci_lib.config.model import Mount
from ci_lib.config.services import address_of
from ci_lib.errors import BadAddress, CiLibError
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import CompilerHits
from ci_lib.runtime.base import Session
from ci_lib.system import user_dirs
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder

LAUNCHERS = tuple(f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA", "HIP"))
_KEPT, _OWN = "/ci-lib-compilers/cache", "/ci-lib-compilers/stage"
_CONNECT = """timeout 5 "$BASH" -c ': <>"/dev/tcp/$0/$1"' {} {}"""
_COUNTING_SECONDS = 30


@contextmanager
def compiler_cache(
    job: Job, plan: Plan, session: Session, log: StageLog, deadline: Deadline, report: Callable[[CompilerHits], None]
) -> Iterator[None]:
    """Lets the steps inside it compile through the cache. Whatever is wrong with the cache, they still run."""
    tool = _start(job, plan, session, log, deadline)
    try:
        yield
    finally:
        if tool and (hits := tool.finish()):
            log.note(f"{hits.tool}: {hits.hits} of {hits.hits + hits.misses} compilations came from the cache")
            report(hits)


def mounts(job: Job, plan: Plan, stage_folder: StageFolder) -> list[Mount]:
    """What the stage's container needs for it."""
    if job.stage.compiler_cache and plan.trust.may_use_compiler_cache:
        with suppress(OSError):  # met again, and told, when the cache is started
            kept, own = _folders(job.stage.compiler_cache.tool, stage_folder)
            return [
                Mount.model_construct(source=str(folder), target=target, read_only=False)
                for folder, target in ((kept, _KEPT), (own, _OWN))
            ]
    return []


def remote_passwords(job: Job) -> list[str]:
    """To be masked: the steps have the remote's address among their variables."""
    if job.stage.compiler_cache and job.stage.compiler_cache.remote:
        with suppress(BadAddress):
            login = address_of(job.stage.compiler_cache.remote).partition("://")[2].rpartition("@")[0]
            password = login.split(":", 1)[-1]  # ccache takes a lone word for the password
            return list({password, unquote(password), _escaped(password)} - {""})
    return []


def _folders(tool: str, stage_folder: StageFolder) -> tuple[Path, Path]:
    """The machine's and the stage's. A container's user may be anyone, so only the folders above are private."""
    kept, own = user_dirs.cache_folder() / "compilers" / tool, stage_folder.root / "compilers"
    kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in kept, own:
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
    return kept, own


def _start(job: Job, plan: Plan, session: Session, log: StageLog, deadline: Deadline) -> "_Tool | None":
    if not (wanted := job.stage.compiler_cache):
        return None
    if not plan.trust.may_use_compiler_cache:
        log.note("a fork's build gets no compiler cache")
        return None
    try:
        kept, own = _folders(wanted.tool, session.stage_folder)
        status, version = session.capture(f"{wanted.tool} --version", deadline)
        if status:
            raise _Unusable(f"it is not installed {'in the image' if session.image else 'on this machine'}")
        seen = (_KEPT, _OWN) if session.image else (str(kept), str(own))
        tool = _TOOLS[wanted.tool](session, log, deadline, version, own, *seen)
        tool.start(_remote(wanted, session, log, deadline))
    except (_Unusable, OSError) as error:
        log.note(f"warning: building without {wanted.tool}: {error}")
        return None
    tool.suggest(dict.fromkeys(LAUNCHERS, wanted.tool))
    return tool


def _remote(wanted: CompilerCache, session: Session, log: StageLog, deadline: Deadline) -> str | None:
    """Its address, if it can be reached from where the steps run."""
    if not wanted.remote:
        return None
    try:
        address = address_of(wanted.remote)
        parts = urlsplit(address)
        host, port = parts.hostname, parts.port or 6379
        if parts.scheme not in ("redis", "rediss") or not host or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        if not session.capture(_CONNECT.format(shlex.quote(host), port), deadline)[0]:
            return address
        problem = f"{host}:{port} cannot be reached"
    except BadAddress as error:
        problem = str(error)
    except ValueError:  # whose text may quote the password
        problem = "its address is not like redis://host:6379, with any password percent-encoded"
    _without_redis(log, problem)
    return None


def _escaped(address: str) -> str:
    return quote(address, safe="%:/@[]", errors="surrogateescape")


def _for_ccache(address: str) -> str:
    """It would send an empty user as such, and read '$', '|' and spaces as its own syntax."""
    return _escaped(address).replace("redis://:", "redis://default:", 1)


def _without_redis(log: StageLog, problem: str) -> None:
    log.note(f"warning: the compiler cache goes on without Redis: {problem}")


class _Unusable(Exception):
    pass


@dataclass
class _Tool(ABC):
    session: Session
    log: StageLog
    deadline: Deadline
    version: str
    folder: Path  # the stage's own
    kept: str  # this and the next are as the steps see them
    own: str

    @abstractmethod
    def start(self, remote: str | None) -> None:
        """Set the session's variables."""

    @abstractmethod
    def finish(self) -> CompilerHits | None:
        """This stage's counts, if they can be had."""

    def suggest(self, variables: dict[str, str]) -> None:
        """The stage's own `env` goes first."""
        self.session.variables |= {**variables, **self.session.variables}


class _Ccache(_Tool):
    def start(self, remote: str | None) -> None:
        (self.folder / "counts").touch()
        (self.folder / "counts").chmod(0o666)
        self.session.variables["CCACHE_STATSLOG"] = f"{self.own}/counts"
        # Images share the cache, and a compiler's size and time do not tell them apart.
        self.suggest({"CCACHE_DIR": self.kept, "CCACHE_TEMPDIR": self.own, "CCACHE_COMPILERCHECK": "content"})
        self.suggest({"CCACHE_UMASK": "000"})
        if not self.session.image:
            self.suggest({"CCACHE_BASEDIR": str(self.session.stage_folder.root), "CCACHE_NOHASHDIR": "1"})
        if remote and "redis-storage" not in self.version:
            _without_redis(self.log, "this ccache was built without it")
        elif remote and not remote.startswith("redis:"):
            _without_redis(self.log, "ccache does not speak TLS")
        elif remote:  # by default it waits a tenth of a second; the second name is that of versions before 4.7
            storage = f"{_for_ccache(remote)}|connect-timeout=2000"
            self.suggest({"CCACHE_REMOTE_STORAGE": storage, "CCACHE_SECONDARY_STORAGE": storage})

    def finish(self) -> CompilerHits | None:
        path = self.folder / "counts"
        if path.is_symlink() or not path.is_file():
            return None
        with path.open(errors="replace") as lines:
            counts = Counter(line.strip() for line in lines if not line.startswith("#"))
        if any(name.endswith(("_storage_error", "_storage_timeout")) for name in counts):
            self.log.note("warning: Redis refused ccache or stopped answering; check its address and password")
        hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
        return CompilerHits(tool="ccache", hits=hits, misses=counts["cache_miss"])


class _Sccache(_Tool):
    """Each stage has a server of its own, which compiles in its container and counts for it alone."""

    def start(self, remote: str | None) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.session.variables |= {"SCCACHE_SERVER_PORT": str(port), "SCCACHE_IDLE_TIMEOUT": "0"}
        self.session.variables["SCCACHE_SERVER_UDS"] = None
        user = self.session.capture('echo "$UID"', self.deadline)[1].strip()  # its entries are for their owner only
        self.suggest({"SCCACHE_DIR": f"{self.kept}/{user}", "SCCACHE_IGNORE_SERVER_IO_ERROR": "1"})
        if not self.session.image:
            self.suggest({"SCCACHE_BASEDIRS": str(self.session.stage_folder.root)})
        if remote:
            if not self._serve({"SCCACHE_REDIS": remote})[0]:
                return
            _without_redis(self.log, "check its address and password, and that sccache --help lists Redis")
        status, said = self._serve({})
        if status:
            raise _Unusable(f"its server does not start: {' '.join(said.split())[-200:]}")

    def _serve(self, variables: dict[str, str]) -> tuple[int, str]:
        return self.session.capture("sccache --start-server", self.deadline, variables)

    def finish(self) -> CompilerHits | None:
        script = "sccache --show-stats --stats-format=json 2>/dev/null; sccache --stop-server >/dev/null 2>&1"
        with suppress(CiLibError, OSError, ValueError, LookupError, TypeError):
            said = self.session.capture(script, Deadline(self.deadline.stop, _COUNTING_SECONDS))[1]
            # What a step left in the background may be writing too.
            counts = json.JSONDecoder().raw_decode(said, said.index('{"stats"'))[0]["stats"]
            hits, misses = (sum(counts[name]["counts"].values()) for name in ("cache_hits", "cache_misses"))
            return CompilerHits(tool="sccache", hits=hits, misses=misses)
        return None


_TOOLS: dict[str, type[_Tool]] = {"ccache": _Ccache, "sccache": _Sccache}
