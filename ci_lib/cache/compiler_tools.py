"""How ccache and sccache are set up for one stage, and how their hits are counted."""

import json
import socket
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ci_lib.errors import CiLibError
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import CompilerHits
from ci_lib.runtime.base import Session
from ci_lib.system.cancellation import Deadline

_CCACHE_STATS_FILE = "counts"
# By default, ccache waits for Redis for only a tenth of a second.
_CCACHE_CONNECT_MILLISECONDS = 2000

# ccache knows a compiler by what this script prints, with the compiler as $0. Images share the cache, so a size and a
# time would not do. A wrapper's own content does not either, since it stays the same when its compiler changes.
_CCACHE_CHECK_SCRIPT = r"""
cat "$0" || exit
case $(readlink -f "$0") in
*/gcc | */g++ | *-gcc | *-g++ | *[/-]gcc-[0-9]* | *[/-]g++-[0-9]* | */clang | */clang++ | */clang-[0-9]*)
    read -r -n 4 magic < "$0"
    [ "$magic" = $'\x7fELF' ] && exit 0
esac
echo "$CI_LIB_TOOLCHAIN"
"$0" --version 2>/dev/null
"$0" -E -dM -x c++ /dev/null 2>/dev/null
exit 0
"""
# ccache cuts its command at each space, and knows no quotes. So the script comes in a variable.
_CCACHE_CHECK_COMMAND = 'bash -c eval${IFS}"$CI_LIB_COMPILER_CHECK" %compiler%'

_SCCACHE_START_SCRIPT = "sccache --start-server"
_SCCACHE_STOP_SCRIPT = "sccache --show-stats --stats-format=json 2>/dev/null; sccache --stop-server >/dev/null 2>&1"
_SCCACHE_STOP_SECONDS = 30
_QUOTED_LENGTH = 200


class ToolUnusable(Exception):
    """The tool cannot be used, so the stage compiles without a cache."""


@dataclass
class CacheTool(ABC):
    """A compiler cache that is installed where one stage's steps run."""

    session: Session
    log: StageLog
    deadline: Deadline
    # This is what the tool prints for --version.
    version_text: str
    # This is a folder for this stage alone, by its path on this machine.
    scratch_folder: Path
    # These are the machine's cache folder and the scratch folder, by the paths that the steps see.
    cache_in_session: str
    scratch_in_session: str
    # This digest changes whenever the compiler behind a wrapper such as hipcc may have.
    toolchain: str

    @abstractmethod
    def start(self, redis_address: str | None) -> None:
        """Set the session's variables so that the steps can use the tool. Raise ToolUnusable if they cannot."""

    @abstractmethod
    def finish(self) -> CompilerHits | None:
        """Return this stage's hits and misses, or None if they cannot be had."""

    def set_defaults(self, variables: Mapping[str, str]) -> None:
        """Set those of the variables that the session lacks, so that the stage's own `env` wins."""
        for name, value in variables.items():
            self.session.variables.setdefault(name, value)


class _Ccache(CacheTool):
    """ccache counts for all users of a cache together, so each stage has it log to a file of the stage's own."""

    def start(self, redis_address: str | None) -> None:
        stats_file = self.scratch_folder / _CCACHE_STATS_FILE
        stats_file.touch()
        stats_file.chmod(0o666)
        self.session.variables["CCACHE_STATSLOG"] = f"{self.scratch_in_session}/{_CCACHE_STATS_FILE}"
        self.set_defaults(
            {
                "CCACHE_DIR": self.cache_in_session,
                "CCACHE_TEMPDIR": self.scratch_in_session,
                "CCACHE_COMPILERCHECK": _CCACHE_CHECK_COMMAND,
                "CI_LIB_COMPILER_CHECK": _CCACHE_CHECK_SCRIPT,
                "CI_LIB_TOOLCHAIN": self.toolchain,
                "CCACHE_UMASK": "000",
            }
        )
        if not self.session.image:
            # On the host each run has another workspace, whose path must not be part of ccache's keys.
            self.set_defaults({"CCACHE_BASEDIR": str(self.session.stage_folder.root), "CCACHE_NOHASHDIR": "1"})
        if redis_address:
            self._use_redis(redis_address)

    def _use_redis(self, address: str) -> None:
        if "redis-storage" not in self.version_text:
            warn_of_missing_redis(self.log, "this ccache was built without it")
            return
        if not address.startswith("redis:"):
            warn_of_missing_redis(self.log, "ccache does not speak TLS")
            return
        # ccache would send an empty user name as it is, where Redis expects "default".
        url = escape_address(address).replace("redis://:", "redis://default:", 1)
        storage = f"{url}|connect-timeout={_CCACHE_CONNECT_MILLISECONDS}"
        # Versions before 4.7 know the setting by the second name.
        self.set_defaults({"CCACHE_REMOTE_STORAGE": storage, "CCACHE_SECONDARY_STORAGE": storage})

    def finish(self) -> CompilerHits | None:
        stats_file = self.scratch_folder / _CCACHE_STATS_FILE
        if stats_file.is_symlink() or not stats_file.is_file():
            return None
        with stats_file.open(errors="replace") as lines:
            events = Counter(line.strip() for line in lines if not line.startswith("#"))
        if any(event.endswith(("_storage_error", "_storage_timeout")) for event in events):
            self.log.note("warning: Redis refused ccache or stopped answering; check its address and password")
        hits = events["direct_cache_hit"] + events["preprocessed_cache_hit"]
        return CompilerHits(tool="ccache", hits=hits, misses=events["cache_miss"])


class _Sccache(CacheTool):
    """Each stage has an sccache server of its own, which compiles in the stage's container and counts for it alone."""

    def start(self, redis_address: str | None) -> None:
        self.session.variables |= {
            "SCCACHE_SERVER_PORT": str(_free_port()),
            "SCCACHE_IDLE_TIMEOUT": "0",
            "SCCACHE_SERVER_UDS": None,
        }
        # Only its owner can read an entry of sccache, so each user has a folder.
        _, user_id = self.session.capture('echo "$UID"', self.deadline)
        users_folder = f"{self.cache_in_session}/{user_id.strip()}"
        self.set_defaults({"SCCACHE_DIR": users_folder, "SCCACHE_IGNORE_SERVER_IO_ERROR": "1"})
        # sccache cannot be told how to look behind a wrapper, but adds this variable to every key.
        own_buster = self.session.variables.get("SCCACHE_C_CUSTOM_CACHE_BUSTER") or ""
        self.session.variables["SCCACHE_C_CUSTOM_CACHE_BUSTER"] = own_buster + self.toolchain
        if not self.session.image:
            self.set_defaults({"SCCACHE_BASEDIRS": str(self.session.stage_folder.root)})
        self._start_server(redis_address)

    def _start_server(self, redis_address: str | None) -> None:
        if redis_address:
            status, _ = self.session.capture(_SCCACHE_START_SCRIPT, self.deadline, {"SCCACHE_REDIS": redis_address})
            if status == 0:
                return
            warn_of_missing_redis(self.log, "check its address and password, and that sccache --help lists Redis")
        status, output = self.session.capture(_SCCACHE_START_SCRIPT, self.deadline)
        if status != 0:
            on_one_line = " ".join(output.split())
            if len(on_one_line) > _QUOTED_LENGTH:
                # The ellipsis also tells masking that a secret may have been cut here.
                on_one_line = f"...{on_one_line[-_QUOTED_LENGTH:]}"
            raise ToolUnusable(f"its server does not start: {on_one_line}")

    def finish(self) -> CompilerHits | None:
        try:
            # The stage's own deadline may have passed.
            _, output = self.session.capture(_SCCACHE_STOP_SCRIPT, Deadline(self.deadline.stop, _SCCACHE_STOP_SECONDS))
            return _read_sccache_stats(output)
        except (CiLibError, OSError, ValueError, LookupError, TypeError):
            return None


def _read_sccache_stats(output: str) -> CompilerHits:
    # The JSON may have other text around it, from what a step left running in the background.
    document, _end = json.JSONDecoder().raw_decode(output, output.index('{"stats"'))
    hits_by_language = document["stats"]["cache_hits"]["counts"]
    misses_by_language = document["stats"]["cache_misses"]["counts"]
    return CompilerHits(tool="sccache", hits=sum(hits_by_language.values()), misses=sum(misses_by_language.values()))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port: int = server.getsockname()[1]
    return port


def escape_address(address: str) -> str:
    """Percent-encode the characters that ccache would read as its own syntax, such as "$", "|" and spaces."""
    return quote(address, safe="%:/@[]", errors="surrogateescape")


def warn_of_missing_redis(log: StageLog, problem: str) -> None:
    log.note(f"warning: the compiler cache goes on without Redis: {problem}")


TOOLS: dict[str, type[CacheTool]] = {"ccache": _Ccache, "sccache": _Sccache}
