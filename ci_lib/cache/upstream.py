"""What the stages before a stage made.

A stage may use that without being handed it, as when it tests what its need has deployed. So the packages and outputs
of a need count, and for a need that has neither, those of its own needs do.
"""

import hashlib
import json
from collections.abc import Mapping

from ci_lib.cache.content import digest_of_content
from ci_lib.plan.model import Job
from ci_lib.results.run import StageResult


def files_of_needs(job: Job, finished_stages: Mapping[str, StageResult]) -> dict[str, list[str]]:
    """Return the hashes of what each stage in the job's `needs` and `after` made, but does not hand to it."""
    named_stages = {entry.partition(".")[0] for entry in [*job.stage.needs, *job.stage.after]}
    received_paths = {file.path for file in job.inputs(finished_stages)}
    hashes_by_need = {}
    for need in job.waits_for:
        # With `install` or `fetch` alone, a stage says which of its need's packages it uses.
        if need in finished_stages and need.partition(".")[0] in named_stages:
            hashes = _hashes_of(finished_stages[need], leaving_out=received_paths)
            if hashes:
                hashes_by_need[need] = hashes
    return hashes_by_need


def with_upstream(result: StageResult, job: Job, finished_stages: Mapping[str, StageResult]) -> StageResult:
    """Return the job's result so that, if it has no files of its own, it stands for those of its needs."""
    if result.files:
        return result
    hashes = [digest_of_content(file) for file in job.inputs(finished_stages)]
    for need_hashes in files_of_needs(job, finished_stages).values():
        hashes += need_hashes
    if not hashes:
        return result
    digest = hashlib.sha256(json.dumps(sorted(hashes)).encode()).hexdigest()
    return result.model_copy(update={"upstream": digest})


def _hashes_of(result: StageResult, leaving_out: set[str]) -> list[str]:
    if result.upstream:
        return [result.upstream]
    return sorted(digest_of_content(file) for file in result.files if file.path not in leaving_out)
