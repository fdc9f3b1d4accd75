"""The digest by which a Jenkinsfile recognises its configuration."""

import hashlib
import json

from ci_lib.config.model import Pipeline


def digest(pipeline: Pipeline) -> str:
    """Return a hash of the pipeline's data. Comments, layout and the order of keys do not count.

    Nor do keys at their defaults, so a release that adds a key keeps every digest valid.
    """
    canonical_json = json.dumps(pipeline.canonical_data(), sort_keys=True)
    return hashlib.sha256(canonical_json.encode()).hexdigest()
