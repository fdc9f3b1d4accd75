"""Time and memory to hand a large deb to a stage, beside `sha256sum` plus `dpkg -i`. Exits with 1 on a miss.

    python benchmarks/deb_handover.py [--megabytes N] [--image IMAGE]

The time is that of a run whose second stage installs the first one's deb, less that of the same run without a
package. The deb is not compressed and neither side's dpkg waits for the disk, so that little hides ci-lib's share.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path

import harness
from harness import MB, Project

CONTROL = "Package: large\nVersion: 1\nArchitecture: all\nMaintainer: bench\nDescription: random bytes\n"
PAYLOAD = "opt/large/payload"
MOST_TIMES_BY_HAND = 1.5


def make_deb(folder: Path, megabytes: int) -> Path:
    tree = folder / "tree"
    deb = folder / "large.deb"
    for path in tree / "DEBIAN", (tree / PAYLOAD).parent:
        path.mkdir(parents=True)
        path.chmod(0o755)
    (tree / "DEBIAN/control").write_text(CONTROL)
    with (tree / PAYLOAD).open("wb") as file:
        file.writelines(os.urandom(MB) for _ in range(megabytes))
    harness.execute("dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, deb)
    shutil.rmtree(tree)
    return deb


def by_hand(deb: Path, image: str) -> float:
    """Return the seconds that it takes to hash the deb and to install it in a container, without ci-lib."""
    with harness.idle_container(image, f"--volume={deb}:/large.deb:ro") as container:
        dpkg = harness.execute("docker", "exec", container, "dpkg", "--force-unsafe-io", "-i", "/large.deb")
    return harness.execute("sha256sum", deb).seconds + dpkg.seconds


class Handover:
    """A timer for a run that hands the deb to a second stage. `peak` is the most memory that any of its runs took.

    With `cache`, the first stage is cached, so that the deb comes from the store.
    """

    def __init__(self, root: Path, deb: Path, image: str, size: int, *, cache: bool) -> None:
        build = {"run": f"ln {shlex.quote(str(deb))} .", "packages": {"large": "*.deb"}, "cache": cache}
        test = {"install": "large", "run": f"test $(stat -c %s /{PAYLOAD}) = {size}", **harness.in_container(image)}
        store = root.with_name("store")
        store.mkdir(exist_ok=True)
        self._project = Project(root, {"build": build, "test": test}, store={"url": str(store)})
        self._cached_stage = ""
        self.peak = 0
        if cache:
            # This first run fills the store.
            self.peak = self._project.run().peak
            self._cached_stage = "build"

    def __call__(self) -> float:
        shutil.rmtree(self._project.root / ".ci-lib", ignore_errors=True)
        finished = self._project.run(cached=self._cached_stage)
        self.peak = max(self.peak, finished.peak)
        return finished.seconds


def without_package(root: Path, image: str) -> harness.Timer:
    """Return a timer for a run of the same two stages that hands nothing over."""
    test = {"needs": "build", "run": "true", **harness.in_container(image)}
    project = Project(root, {"build": {"run": "true"}, "test": test})
    return lambda: project.run().seconds


def main() -> int:
    parser = harness.parser(__doc__, rounds=3, image=True)
    parser.add_argument("--megabytes", type=int, default=1000, help="the deb's size (default: %(default)s)")
    options = parser.parse_args()
    image = options.image
    size = options.megabytes * MB
    with harness.scratch() as folder:
        deb = make_deb(folder, options.megabytes)
        handovers = {
            "from the stage before": Handover(folder / "direct", deb, image, size, cache=False),
            "from a folder store": Handover(folder / "stored", deb, image, size, cache=True),
        }
        by_hand_seconds, bare_seconds, *handover_times = harness.best(
            options.rounds, lambda: by_hand(deb, image), without_package(folder / "bare", image), *handovers.values()
        )
    verdicts = []
    for origin, seconds in zip(handovers, handover_times, strict=True):
        name = f"a {options.megabytes:,} MB deb {origin}"
        added_seconds = seconds - bare_seconds
        verdicts.append(harness.ratio(name, added_seconds, "sha256sum and dpkg", by_hand_seconds, MOST_TIMES_BY_HAND))
        verdicts.append(harness.memory(name, handovers[origin].peak))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
