"""The digest by which a Jenkinsfile recognises its configuration."""

import hashlib
import json

from ci_lib.config.model import Pipeline, Stage

# These decide only whether, where or how fast a stage runs. What `env` and `image` come to counts in their place.
_UNDEFINING_KEYS = {
    *("after", "agent", "allow_failure", "artifacts", "benchmarks", "cache", "compiler_cache", "env", "image"),
    *("matrix", "needs", "timeout", "when"),
}


def digest(pipeline: Pipeline) -> str:
    """Return a hash of the pipeline's data. Comments, layout and the order of keys do not count.

    Nor do keys at their defaults, so a release that adds a key keeps every digest valid.
    """
    canonical_json = json.dumps(pipeline.canonical_data(), sort_keys=True)
    return hashlib.sha256(canonical_json.encode()).hexdigest()


def definition_digest(stage: Stage) -> str:
    """Return a digest of what a stage does as it is written, and so the same whichever of its conditions hold."""
    definition = stage.model_dump(mode="json", exclude_defaults=True, exclude=_UNDEFINING_KEYS)
    return hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
