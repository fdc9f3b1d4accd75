"""The digest by which a Jenkinsfile recognises its configuration."""

import hashlib
import json

from ci_lib.config.model import Pipeline


def digest(pipeline: Pipeline) -> str:
    """Covers the data, not its comments, layout or order of keys.

    Keys at their defaults are left out, so a release that adds a key keeps every digest valid.
    """
    return hashlib.sha256(json.dumps(pipeline.canonical_data(), sort_keys=True).encode()).hexdigest()
