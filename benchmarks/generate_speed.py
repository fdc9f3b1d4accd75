"""`ci-lib generate` beside `jenkins-jobs test`, start-up included. Exits with 1 on a miss.

    python benchmarks/generate_speed.py [--jenkins-jobs PATH]

Each job says what its stage says, as far as a freestyle job can.
"""

import os
import shutil
import sys
from pathlib import Path

import harness
from harness import Project

# These are numbers of stages.
FEW = 3
USUAL = 100
MANY = 1000
# The first stage of each group builds a package, and the others test it.
GROUP_SIZE = 10
RACKS = 7
# ci-lib may take this share of the time that jenkins-jobs takes.
LIMIT_WITH_FEW = 0.7
LIMIT_WITH_MANY = 0.4


def stage(number: int) -> dict[str, object]:
    """Return a stage of ci.yaml."""
    group, position = divmod(number, GROUP_SIZE)
    common = {"agent": f"linux && rack{number % RACKS}", "timeout": "90m", "run": f"./ci/step.sh {number}"}
    if position == 0:
        return common | {"packages": {f"tests{group}": "build/*.deb"}}
    return common | {"install": [f"tests{group}"], "junit": ["reports/*.xml"]}


def job(number: int) -> dict[str, object]:
    """Return the job of Jenkins Job Builder that matches `stage(number)`."""
    group, position = divmod(number, GROUP_SIZE)
    script = {"shell": f"./ci/step.sh {number}"}
    if position == 0:
        builders = [script]
        publisher = {"archive": {"artifacts": "build/*.deb"}}
    else:
        fetch_package = {"copyartifact": {"project": f"stage{group * GROUP_SIZE}", "filter": "build/*.deb"}}
        builders = [fetch_package, script]
        publisher = {"junit": {"results": "reports/*.xml"}}
    return {
        "name": f"stage{number}",
        "node": f"linux && rack{number % RACKS}",
        "wrappers": [{"timeout": {"timeout": 90}}],
        "builders": builders,
        "publishers": [publisher],
    }


def generate_timer(folder: Path, count: int) -> harness.Timer:
    stages = {f"stage{number}": stage(number) for number in range(count)}
    project = Project(folder / f"stages{count}", stages, defaults={"image": "ubuntu:22.04"})

    def generate() -> float:
        finished = project.ci_lib("generate", "-o", "-")
        harness.require(finished.output.count("[id: 'stage") == count, "the Jenkinsfile lacks stages")
        return finished.seconds

    return generate


def jenkins_jobs_timer(folder: Path, count: int, program: str) -> harness.Timer:
    jobs = folder / f"jobs{count}.yaml"
    settings = folder / "jenkins_jobs.ini"
    harness.write_yaml(jobs, [{"job": job(number)} for number in range(count)])
    settings.write_text("[jenkins]\nurl=http://jenkins.invalid\nquery_plugins_info=False\n")

    def test() -> float:
        finished = harness.execute(program, "--conf", settings, "--log_level", "error", "test", jobs)
        harness.require(f"./ci/step.sh {count - 1}<" in finished.output, "jenkins-jobs left out the last job")
        return finished.seconds

    return test


def main() -> int:
    parser = harness.parser(__doc__, rounds=5)
    beside_python = shutil.which("jenkins-jobs", path=Path(sys.executable).parent)
    parser.add_argument("--jenkins-jobs", metavar="PATH", default=beside_python or shutil.which("jenkins-jobs"))
    options = parser.parse_args()
    harness.require(options.jenkins_jobs, "jenkins-jobs is not installed. Run: pip install '.[bench]'")
    with harness.scratch() as folder:
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        # Start-up is all of these short times, and it varies much, so they get more rounds.
        few_stages, one_job = harness.best(
            3 * options.rounds,
            generate_timer(folder, FEW),
            jenkins_jobs_timer(folder, 1, options.jenkins_jobs),
        )
        usual_stages, many_stages, many_jobs = harness.best(
            options.rounds,
            generate_timer(folder, USUAL),
            generate_timer(folder, MANY),
            jenkins_jobs_timer(folder, MANY, options.jenkins_jobs),
        )
    verdicts = [
        harness.ratio(f"generate, {FEW} stages", few_stages, "jenkins-jobs with 1 job", one_job, LIMIT_WITH_FEW),
        harness.ratio(
            f"generate, {MANY:,} stages", many_stages, f"jenkins-jobs with {MANY:,} jobs", many_jobs, LIMIT_WITH_MANY
        ),
        harness.growth("generate", MANY, "stages", usual_stages, many_stages),
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
