"""The key of a cached stage, which covers all that could change what the stage makes.

The labels of the parts are hashed too. Rewording one would make every stored entry miss.
"""

import hashlib
import json
from collections.abc import Mapping

from ci_lib.plan.model import BuildContext, Job
from ci_lib.results.run import StageResult
from ci_lib.system.wording import abbreviate_list

# Each part of a key is a digest, under a label that tells a user what the digest covers.
Parts = Mapping[str, str]

SHARED_SCOPE = "shared"
# These keys of a stage decide only when or how fast it runs, or are covered by another part.
_NOT_DEFINING = {"when", "needs", "after", "timeout", "allow_failure", "cache", "compiler_cache", "env", "image"}
_MOST_LISTED_DIFFERENCES = 5


def key_parts(job: Job, image_id: str, source_digest: str, finished_stages: Mapping[str, StageResult]) -> Parts:
    """Return the parts of the job's key. An entry keeps them, so that a later miss can say what has changed."""
    values: dict[str, object] = {
        "the stage's definition": job.stage.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_DEFINING),
        "the image": image_id,
        "the source files": source_digest,
    }
    for name, value in job.variables.items():
        values[f"the variable {name}"] = value
    for package_input in job.package_inputs:
        debs = finished_stages[package_input.producer].packages.get(package_input.package, ())
        values[f"the package {package_input.package}"] = sorted((deb.path, deb.sha256) for deb in debs)
    for position, need in enumerate(job.outputs_from):
        # The position counts, since a later need's files replace an earlier one's.
        values[f"the outputs of {need}"] = (position, _outputs_hash(finished_stages.get(need)))
    return {label: _digest(value) for label, value in values.items()}


def key_of(parts: Parts) -> str:
    return _digest(dict(parts))


def differences(old: Parts, new: Parts) -> str:
    """Return the labels of the parts that differ, as a list for a message. It is empty if none does."""
    all_labels = dict.fromkeys([*new, *old])
    changed_labels = [label for label in all_labels if old.get(label) != new.get(label)]
    return abbreviate_list(changed_labels, _MOST_LISTED_DIFFERENCES)


def scopes(facts: BuildContext) -> tuple[str, ...]:
    """Return the scopes of the store in which a run looks for entries.

    A run writes only to the first, so no other build ever uses the entries of a pull request.
    """
    if facts.pull_request is None:
        return (SHARED_SCOPE,)
    return (facts.branch, SHARED_SCOPE)


def _outputs_hash(result: StageResult | None) -> str | None:
    if result is None or result.outputs is None:
        return None
    return result.outputs.sha256


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
