"""The key of a cached stage: all that could change what it makes."""

import hashlib
import json
from collections.abc import Mapping

from ci_lib.plan.model import BuildContext, Job
from ci_lib.results.run import StageResult

# Each part is a digest under a name that says, to a user, what it covers.
Parts = Mapping[str, str]

SHARED = "shared"
# These decide when the stage runs, or are covered by another part.
_NOT_DEFINING = {"when", "needs", "after", "timeout", "allow_failure", "cache", "compiler_cache", "env", "image"}


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def key_parts(job: Job, image: str, sources: str, finished_stages: Mapping[str, StageResult]) -> Parts:
    definition = job.stage.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_DEFINING)
    parts: dict[str, object] = {"the stage's definition": definition, "the image": image, "the source files": sources}
    parts |= {f"the variable {name}": value for name, value in job.variables.items()}
    for package_input in job.package_inputs:
        debs = finished_stages[package_input.producer].packages.get(package_input.package, ())
        parts[f"the package {package_input.package}"] = sorted((deb.path, deb.sha256) for deb in debs)
    for position, need in enumerate(job.outputs_from):  # a later one's files replace an earlier one's
        outputs = finished_stages[need].outputs if need in finished_stages else None
        parts[f"the outputs of {need}"] = position, outputs and outputs.sha256
    return {name: _digest(value) for name, value in parts.items()}


def key_of(parts: Parts) -> str:
    return _digest(dict(parts))


def differences(old: Parts, new: Parts) -> str:
    changed = [name for name in {**new, **old} if old.get(name) != new.get(name)]
    return ", ".join(changed[:5]) + (f" and {len(changed) - 5} more" if changed[5:] else "")


def scopes(facts: BuildContext) -> tuple[str, ...]:
    """Where a run looks for entries. It writes to the first, so a pull request's are its own."""
    return (SHARED,) if facts.pull_request is None else (facts.branch, SHARED)
