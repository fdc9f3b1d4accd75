"""Hides a slowdown of about 5% among 16 commits of the example, and bisects it on a GPU. Exits with 1 on a miss.

    python benchmarks/bisect_example.py [--backend cuda|hip] [--arch sm_90] [--runtime host] [--case GLOB] [--stored]

It needs a GPU and its compiler, so `make bench` leaves it out.
"""

import json
import math
import shutil
import sys
from pathlib import Path

import harness

EXAMPLE = Path(__file__).parents[1] / "examples/gemm"
KERNEL = "examples/gemm/src/gpu.cu"
COMMITS = 16
MOST_BUILDS = math.log2(COMMITS) + 3
# The further steps multiply only zeros, so the product stays right.
FAST_LOOP = "start < k; start += DEPTH"
SLOW_LOOP = "start < k + k / 20; start += DEPTH"


def make_history(root: Path, culprit: int) -> list[str]:
    """Return the good commit and the 16 after it. Each of those changes the kernel's file."""
    shutil.copytree(EXAMPLE, root / "examples/gemm")
    shutil.copytree(EXAMPLE.parents[1] / "docker", root / "docker")
    git(root, "init", "--quiet", "--initial-branch=main")
    commits = []
    for number in range(COMMITS + 1):
        source = (root / KERNEL).read_text() + f"// Change {number}.\n"
        if number == culprit:
            harness.require(FAST_LOOP in source, f"{KERNEL} no longer has the loop that is to be slowed down")
            source = source.replace(FAST_LOOP, SLOW_LOOP)
        (root / KERNEL).write_text(source)
        git(root, "add", "--all")
        git(root, "commit", "--quiet", "--no-gpg-sign", "--no-verify", f"--message=Change {number}")
        commits.append(git(root, "rev-parse", "HEAD"))
    return commits


def git(root: Path, *arguments: str) -> str:
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.com")
    return harness.execute("git", *identity, *arguments, cwd=root).output.strip()


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--backend", choices=["cuda", "hip"], default="cuda")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--runtime", default="docker")
    parser.add_argument("--culprit", type=int, choices=range(1, COMMITS + 1), default=11, metavar="N")
    parser.add_argument("--case", default="*", metavar="GLOB", help="the cases that the bisect may follow")
    parser.add_argument("--stored", action="store_true", help="first record a build of every commit")
    arguments = parser.parse_args()
    ci_lib = [sys.executable, "-m", "ci_lib", "-f", "examples/gemm/ci.yaml"]
    options = ["--runtime", arguments.runtime, "-p", f"BACKEND={arguments.backend}", "-p", f"GPU_ARCH={arguments.arch}"]

    with harness.scratch() as folder:
        root = folder / "project"
        commits = make_history(root, arguments.culprit)
        for commit in commits if arguments.stored else ():
            git(root, "reset", "--quiet", "--hard", commit)
            harness.execute(*ci_lib, "run", "build", *options, cwd=root)
        question = [f"perf-{arguments.backend}", "--good", commits[0], "--benchmark", "gemm", "--case", arguments.case]
        finished = harness.execute(*ci_lib, "bisect", *question, *options, cwd=root)
        (answer_file,) = root.glob(".ci-lib/runs/*/answer.json")
        answer = json.loads(answer_file.read_text())

    for item in answer["evidence"]:
        print(f"     {item['subject']}: {item['packages']}, {item['runs']} runs, {item['slowdown'] or 0:+.1%}")
    builds = sum(item["packages"] == "built" for item in answer["evidence"])
    is_met = answer["culprit"] == commits[arguments.culprit] and builds <= (0 if arguments.stored else MOST_BUILDS)
    text = f"change {commits.index(answer['culprit'])} slows {answer['followed']} by {answer['slowdown']:.1%}"
    return 0 if harness.verdict(is_met, f"{text}: {builds} builds, {finished.seconds:.0f} s") else 1


if __name__ == "__main__":
    sys.exit(main())
