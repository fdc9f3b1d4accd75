"""What a run may do, given whose code it builds. Every rule for forks is here.

The Jenkinsfile has two checks of its own, since it acts before ci-lib does: it binds no service logins
for a fork's stages, and it does not start `jenkins.on_fault` for them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Trust:
    """The permissions of one run.

    Each process computes them anew. If they were stored, a plan that lacked one of the keys would be trusted.
    """

    may_use_secrets: bool
    may_run_on_host: bool
    may_write_store: bool
    # Whether it may write to the histories of tests, of builds and of outcomes.
    may_record_history: bool
    # Whether the run may log in to a store or a registry.
    may_log_in: bool
    may_push_images: bool
    # Whether it may build an image without the engine's cache of layers, as the image's `rebuild` asks.
    may_rebuild_images: bool
    may_use_compiler_cache: bool
    # Whether a relative mount may lead out of the checkout. An absolute one is always allowed, since whoever
    # wrote the configuration chose it.
    may_mount_outside_checkout: bool


def trust_for(*, is_fork: bool, forks_may_use_host: bool) -> Trust:
    """Return the trust in a run. `forks_may_use_host` is the setting `jenkins.fork_host_stages`."""
    is_trusted = not is_fork
    return Trust(
        may_use_secrets=is_trusted,
        may_run_on_host=is_trusted or forks_may_use_host,
        may_write_store=is_trusted,
        may_record_history=is_trusted,
        may_log_in=is_trusted,
        may_push_images=is_trusted,
        may_rebuild_images=is_trusted,
        may_use_compiler_cache=is_trusted,
        may_mount_outside_checkout=is_trusted,
    )
