"""A stage's compiler cache, which is kept on this machine and perhaps in Redis too.

This module does what ccache and sccache have in common. `compiler_tools.py` has what is particular to each.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ci_lib.cache.compiler_tools import TOOLS, CacheTool, ToolUnusable, escape_address, warn_of_missing_redis
from ci_lib.cache.scripts import read_steps
from ci_lib.cache.toolchain import Toolchain
from ci_lib.cache.variables import WRAPPER_VARIABLE
from ci_lib.config.caching import CompilerCache
from ci_lib.config.containers import Mount
from ci_lib.config.services import address_of
from ci_lib.errors import BadAddress, NodeFault
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import CompilerHits
from ci_lib.runtime.base import Session, without_unset
from ci_lib.system import user_dirs
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.folder import StageFolder

# CMake runs each compiler through the program that these variables name.
LAUNCHERS = tuple(f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA", "HIP"))

_CACHE_IN_CONTAINER = "/ci-lib-compilers/cache"
_SCRATCH_IN_CONTAINER = "/ci-lib-compilers/stage"

_DEFAULT_REDIS_PORT = 6379
# bash itself opens the connection, since an image need not have any other program that can.
_CONNECT_SCRIPT = """timeout 5 "$BASH" -c ': <>"/dev/tcp/$0/$1"' {host} {port}"""


@contextmanager
def compiler_cache(
    job: Job, plan: Plan, session: Session, log: StageLog, deadline: Deadline, report: Callable[[CompilerHits], None]
) -> Iterator[None]:
    """Let the steps in the block compile through the cache, and `report` its hits however they end.

    Whatever is wrong with the cache, the steps still run.
    """
    tool = _start_if_possible(job, plan, session, log, deadline)
    try:
        yield
    finally:
        counts = tool.finish() if tool else None
        if counts:
            total = counts.hits + counts.misses
            log.note(f"{counts.tool}: {counts.hits} of {total} compilations came from the cache")
            report(counts)


def mounts(job: Job, plan: Plan, stage_folder: StageFolder) -> list[Mount]:
    """Return the mounts that the stage's container needs for its compiler cache."""
    settings = job.stage.compiler_cache
    if not settings or not plan.trust.may_use_compiler_cache:
        return []
    try:
        cache_folder, scratch_folder = _make_folders(settings.tool, stage_folder)
    except OSError:
        # Starting the cache meets this error again, and puts it in the log.
        return []
    return [
        Mount.model_construct(source=str(cache_folder), target=_CACHE_IN_CONTAINER, read_only=False),
        Mount.model_construct(source=str(scratch_folder), target=_SCRATCH_IN_CONTAINER, read_only=False),
    ]


def remote_passwords(job: Job) -> list[str]:
    """Return each spelling of the Redis password. The steps have it among their variables, so it must be masked."""
    settings = job.stage.compiler_cache
    if not settings or not settings.remote:
        return []
    try:
        address = address_of(settings.remote)
    except BadAddress:
        return []
    # The address is cut up by hand, since the password of one that is no valid URL must be masked too.
    without_scheme = address.partition("://")[2]
    login = without_scheme.rpartition("@")[0]
    # ccache takes a login without a colon for a password.
    password = login.split(":", 1)[-1]
    if not password:
        return []
    return list({password, unquote(password), escape_address(password)})


def _make_folders(tool_name: str, stage_folder: StageFolder) -> tuple[Path, Path]:
    """Make and return the machine's cache folder for the tool, and a scratch folder for this stage alone."""
    cache_folder = user_dirs.cache_folder() / "compilers" / tool_name
    scratch_folder = stage_folder.root / "compilers"
    # A container's user may be anyone, so both are open to all, and only the folders above them are private.
    cache_folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for folder in cache_folder, scratch_folder:
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
    return cache_folder, scratch_folder


def _start_if_possible(job: Job, plan: Plan, session: Session, log: StageLog, deadline: Deadline) -> CacheTool | None:
    settings = job.stage.compiler_cache
    if not settings:
        return None
    if not plan.trust.may_use_compiler_cache:
        log.note("a fork's build gets no compiler cache")
        return None
    try:
        tool = _find_tool(settings.tool, job, session, log, deadline)
        tool.start(_reachable_redis(settings, session, log, deadline))
    except (ToolUnusable, OSError) as error:
        log.note(f"warning: building without {settings.tool}: {error}")
        return None
    tool.set_defaults(dict.fromkeys(LAUNCHERS, settings.tool))
    return tool


def _find_tool(name: str, job: Job, session: Session, log: StageLog, deadline: Deadline) -> CacheTool:
    cache_folder, scratch_folder = _make_folders(name, session.stage_folder)
    status, version_text = session.capture(f"{name} --version", deadline)
    in_container = session.image is not None
    if status != 0:
        where = "in the image" if in_container else "on this machine"
        raise ToolUnusable(f"it is not installed {where}")
    return TOOLS[name](
        session=session,
        log=log,
        deadline=deadline,
        version_text=version_text,
        scratch_folder=scratch_folder,
        cache_in_session=_CACHE_IN_CONTAINER if in_container else str(cache_folder),
        scratch_in_session=_SCRATCH_IN_CONTAINER if in_container else str(scratch_folder),
        toolchain=_toolchain_digest(job, session, deadline),
    )


def _toolchain_digest(job: Job, session: Session, deadline: Deadline) -> str:
    """Return a digest of the session's compilers, and of the variables by which a wrapper chooses among them."""
    compilers: object
    if session.image:
        environment = without_unset(session.variables)
        # Each machine builds a Dockerfile's image for itself. They share its name, but not its id.
        is_built = job.image is not None and job.image.dockerfile is not None
        compilers = session.image.reference if is_built else session.image.id
    else:
        environment = without_unset({**os.environ, **session.variables})
        script_names = read_steps(job, session.stage_folder.workspace)
        try:
            identities = Toolchain(script_names, environment, deadline).compilers()
        except NodeFault as error:
            raise ToolUnusable(str(error)) from error
        # Stages that call one compiler by different names still share their objects.
        compilers = sorted({tuple(identity) for identity in identities.values()})
    variables = {name: value for name, value in environment.items() if WRAPPER_VARIABLE.fullmatch(name)}
    return hashlib.sha256(json.dumps([compilers, variables], sort_keys=True).encode()).hexdigest()


def _reachable_redis(settings: CompilerCache, session: Session, log: StageLog, deadline: Deadline) -> str | None:
    """Return the address of the stage's Redis, if it has one that can be reached from where the steps run."""
    if not settings.remote:
        return None
    try:
        address = address_of(settings.remote)
        host, port = _host_and_port(address)
        status, _ = session.capture(_CONNECT_SCRIPT.format(host=shlex.quote(host), port=port), deadline)
    except BadAddress as error:
        warn_of_missing_redis(log, str(error))
        return None
    except ValueError:
        # The error's own text may quote the password.
        warn_of_missing_redis(log, "its address is not like redis://host:6379, with any password percent-encoded")
        return None
    if status != 0:
        warn_of_missing_redis(log, f"{host}:{port} cannot be reached")
        return None
    return address


def _host_and_port(address: str) -> tuple[str, int]:
    """Return where Redis listens. Raise ValueError if the address is not a Redis URL."""
    url = urlsplit(address)
    # A password with a bare "/", "?" or "#" ends the host early, and leaves its "@" in what follows.
    has_unescaped_password = "@" in url.path + url.query + url.fragment
    if url.scheme not in ("redis", "rediss") or not url.hostname or has_unescaped_password:
        raise ValueError("not a Redis URL")
    return url.hostname, url.port or _DEFAULT_REDIS_PORT
