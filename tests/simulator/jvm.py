"""Compiles the simulator's Groovy once, and starts it on a folder that holds a request."""

import fcntl
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.parts import require_program

SOURCES = Path(__file__).parent / "groovy"
JARS = ("groovy-[0-9]*.jar", "groovy-json*.jar")
JVM_OPTIONS = (
    "-XX:TieredStopAtLevel=1",
    "-Xshare:auto",
    "-XX:+UseSerialGC",
    "-Xss4m",
    "-Dfile.encoding=UTF-8",
)


class Refused(Exception):
    """The script did something that Jenkins does not allow, or is not known to allow."""

    def __init__(self, reason, build=None):
        super().__init__(reason)
        self.build = build


def evaluate(sources):
    """Return the values of Groovy expressions, as plain Groovy computes them with no sandbox."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with launch("evaluate", folder, {"sources": list(sources)}) as process:
            process.wait()
        report = read_report(folder)
    if report.get("refusal"):
        raise Refused(report["refusal"])
    return report["values"]


def launch(mode, folder, request):
    """Start the simulator in the mode "build" or "evaluate", and return its process. It reports into the folder."""
    command = [require_program("java"), *JVM_OPTIONS, "-cp", _classpath(), "simulator.Main", mode, folder]
    (folder / "request.json").write_text(_to_json(request))
    with (folder / "jvm.log").open("wb") as log:
        # The locale decides how the JVM encodes file names and the variables of its children.
        environment = {**os.environ, "LC_ALL": "C.UTF-8"}
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, bufsize=0)


def read_report(folder):
    report = folder / "report.json"
    if not report.exists():
        raise RuntimeError(f"the simulator crashed:\n{(folder / 'jvm.log').read_text(errors='replace')}")
    return json.loads(report.read_bytes())


def _to_json(value):
    def as_unicode_escape(match):
        return f"\\u{ord(match[1]):04x}"

    # Groovy 2.4's parser can lose the end of a string among escaped backslashes and quotes.
    return re.sub(r'\\(["\\])', as_unicode_escape, json.dumps(value))


@functools.cache
def _classpath():
    compiler = Path(require_program("groovyc")).resolve()
    library_folder = compiler.parents[1] / "lib"
    jars = []
    for pattern in JARS:
        jars += sorted(library_folder.glob(pattern))
    classes = _compiled_classes(compiler, jars)
    return os.pathsep.join(map(str, [classes, *jars]))


def _compiled_classes(compiler, jars):
    """Return the folder of the simulator's classes. They are compiled unless an earlier run has left them."""
    sources = sorted(SOURCES.rglob("*.groovy"))
    digest = hashlib.sha256(repr(jars).encode())
    for source in sources:
        digest.update(source.read_bytes())
    cache = _cache_folder()
    classes = cache / digest.hexdigest()[:16]
    # Several pytest workers may get here at once.
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not classes.exists():
            unfinished = cache / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            _compile(compiler, sources, unfinished)
            unfinished.rename(classes)
    return classes


def _cache_folder():
    cache = Path(tempfile.gettempdir()) / f"ci-lib-simulator-{os.getuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise RuntimeError(f"{cache} belongs to another user; remove it, or set TMPDIR")
    return cache


def _compile(compiler, sources, target):
    command = [compiler, "--encoding", "UTF-8", "-d", target, *sources]
    environment = {**os.environ, "JAVA_OPTS": " ".join(JVM_OPTIONS)}
    process = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=target.parent)
    if process.returncode != 0:
        raise RuntimeError(f"the simulator does not compile:\n{process.stdout}{process.stderr}")
