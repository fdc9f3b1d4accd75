"""The key of a cached stage, which covers all that could change what the stage makes.

The labels of the parts are hashed too. Rewording one would make every stored entry miss.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ci_lib.cache.content import digest_of_content
from ci_lib.cache.machine import Facts
from ci_lib.cache.pipeline_files import unread_pipeline_files
from ci_lib.cache.scripts import ScriptNames
from ci_lib.cache.sources import Sources, glob_for
from ci_lib.cache.suites import suite_globs
from ci_lib.cache.upstream import files_of_needs
from ci_lib.config.caching import Cache
from ci_lib.config.extensions import extensions_in
from ci_lib.config.steps import builds_in
from ci_lib.plan.model import BuildContext, Job, Plan
from ci_lib.results.run import StageResult, StoredFile
from ci_lib.system.wording import abbreviate_list

# Each part of a key is a digest, under a label that tells a user what the digest covers.
Parts = Mapping[str, str]

SHARED_SCOPE = "shared"
# These keys of a stage decide only when or how fast it runs, or are covered by another part.
_NOT_DEFINING = {"when", "needs", "after", "timeout", "allow_failure", "cache", "compiler_cache", "env", "image"}
_MOST_LISTED_DIFFERENCES = 5


@dataclass
class StageInputs:
    """All that a stage's result depends on, but for its image and its machine."""

    job: Job
    plan: Plan
    script_names: ScriptNames
    sources: Sources
    finished_stages: Mapping[str, StageResult]

    def key_parts(self, image_id: str, machine_facts: Facts) -> Parts:
        """Return the parts of the key. An entry keeps them, so that a later miss can say what has changed."""
        unread_files = unread_pipeline_files(self.plan, self._cache, self.script_names)
        source_digest = self.sources.digest(self._cache, leaving_out=unread_files, more_paths=self._paths_that_it_runs)
        declared_inputs = self._declared_inputs(image_id, source_digest, digest_of_content)
        return _digests(declared_inputs | self._implied_inputs | dict(machine_facts))

    def first_release_key(self, image_id: str, machine_facts: Facts) -> str | None:
        """Return the key that release 0.1 gave the stage, or None if that key leaves out something that counts."""
        if self._implied_inputs or machine_facts:
            return None
        source_digest = self.sources.first_release_digest(self._cache)
        return key_of(_digests(self._declared_inputs(image_id, source_digest, lambda outputs: outputs.sha256)))

    @property
    def _cache(self) -> Cache:
        assert self.job.stage.cache
        return self.job.stage.cache

    @property
    def _paths_that_it_runs(self) -> list[str]:
        """Globs for the stage's scripts and tests, which count although `cache.paths` may forget them."""
        patterns = [glob_for(path) for path in sorted(self.script_names.script_paths)]
        for suite in self.job.stage.tests.values():
            patterns += suite_globs(suite, self.job.root)
        return patterns

    def _declared_inputs(
        self, image_id: str, source_digest: str, digest_of_outputs: Callable[[StoredFile], str]
    ) -> dict[str, object]:
        job = self.job
        values: dict[str, object] = {
            "the stage's definition": job.stage.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_DEFINING),
            "the image": image_id,
            "the source files": source_digest,
        }
        for name, value in job.variables.items():
            values[f"the variable {name}"] = value
        for package_input in job.package_inputs:
            debs = self.finished_stages[package_input.producer].packages.get(package_input.package, ())
            values[f"the package {package_input.package}"] = sorted((deb.path, deb.sha256) for deb in debs)
        for position, need in enumerate(job.outputs_from):
            outputs = self.finished_stages[need].outputs if need in self.finished_stages else None
            # The position counts, since a later need's files replace an earlier one's.
            values[f"the outputs of {need}"] = (position, digest_of_outputs(outputs) if outputs else None)
        return values

    @cached_property
    def _implied_inputs(self) -> dict[str, object]:
        """What the stage is not handed, but may use: the work of its needs, and the facts that its scripts name."""
        values: dict[str, object] = {}
        for need, hashes in files_of_needs(self.job, self.finished_stages).items():
            values[f"what {need} made"] = hashes
        if self.job.root:
            values["the project's root"] = self.job.root
        extensions = extensions_in(self.job.stage.env, self.job.variables)
        if extensions:
            # Release 0.1 took the same values for plain text.
            values["the variables that it extends"] = sorted(extensions)
        if self._cache.paths or self._cache.ignore:
            values |= self._files_in_fingerprints()
        if self._cache.commit:
            values |= self._facts_read_by_scripts()
        return values

    def _files_in_fingerprints(self) -> dict[str, object]:
        """A package of tests carries their fingerprints. Old ones would put a verdict on record for the wrong files."""
        caches = [Cache(ignore=step.ignore) for step in builds_in(self.job.stage.run) if step.tests == "changed"]
        digests = [
            self.sources.digest(cache, leaving_out=unread_pipeline_files(self.plan, cache, self.script_names))
            for cache in caches
        ]
        return {"the files that its tests may read": digests} if digests else {}

    def _facts_read_by_scripts(self) -> dict[str, object]:
        values: dict[str, object] = {}
        facts = self.plan.facts
        variables = {"CI_BRANCH": facts.branch, "CI_COMMIT": facts.revision.commit, "CI_BASE": facts.revision.since}
        for name, value in variables.items():
            if name in self.script_names.words:
                values[f"the variable {name}"] = value
        asks = self.script_names.git_questions
        if asks.history:
            tags = (facts.tag, self.sources.tags, self.sources.description)
            values["the commit and its tags"] = (facts.revision.commit, *tags)
        if asks.branch:
            values["the branch"] = facts.branch
        if asks.base:
            values["the base of the change"] = facts.revision.since
        return values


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


def _digests(values: Mapping[str, object]) -> Parts:
    return {label: _digest(value) for label, value in values.items()}


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
