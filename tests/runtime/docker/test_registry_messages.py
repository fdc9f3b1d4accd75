"""What engines with the containerd image store say, which the tests' own engine does not."""

import pytest

from ci_lib.runtime.docker.registry import NO_SUCH_IMAGE, OUTAGE

REQUEST = "unexpected status from HEAD request to https://registry.example.com/v2/ci/manifests/1:"


@pytest.mark.parametrize(
    ("message", "is_missing", "is_outage"),
    [
        ('failed to resolve reference "example.com/ci:typo": example.com/ci:typo: not found', True, False),
        (f"{REQUEST} 429 Too Many Requests", False, True),
        (f"{REQUEST} 500 Internal Server Error", False, True),
        (f"{REQUEST} 403 Forbidden", False, False),
    ],
)
def test_a_missing_image_is_told_from_an_outage(message, is_missing, is_outage):
    assert (bool(NO_SUCH_IMAGE.search(message)), bool(OUTAGE.search(message))) == (is_missing, is_outage)
