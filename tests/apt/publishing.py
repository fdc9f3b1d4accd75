"""Publishes debs without a run. As a program, it publishes the debs that its arguments name, one at a time.

python -m tests.apt.publishing CONFIG_AS_JSON DEB...
"""

import os
import sys
from functools import cache
from pathlib import Path

from ci_lib.apt.publisher import Offer, publish
from ci_lib.apt.signing import Signer
from ci_lib.config.publishing import Apt
from ci_lib.system.cancellation import Deadline
from ci_lib.system.files import sha256_of

_signer_for = cache(Signer.load)


def apt_config(url, **keys):
    return Apt(**{"url": str(url), "suite": "stable", "key": "signing-key", **keys})


def publish_debs(config, *debs, gpus=()):
    signer = _signer_for(Path(os.environ["CI_LIB_APT_KEY"]).read_bytes())
    offers = [Offer(deb, sha256_of(deb), frozenset(gpus), lambda name: name.encode()) for deb in debs]
    return publish(offers, config, signer, lambda _: None, Deadline())


def outcomes(publication):
    return [deb.outcome for deb in publication.debs]


if __name__ == "__main__":
    print("ready", flush=True)
    for path in sys.argv[2:]:
        publish_debs(Apt.model_validate_json(sys.argv[1]), Path(path))
        print(path, flush=True)
