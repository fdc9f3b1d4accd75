"""Why a stage was skipped, as a value that code can compare. The sentence beside it is only for people."""

from enum import Enum


class SkipCause(str, Enum):
    # The run was asked for other stages.
    NOT_SELECTED = "not-selected"
    # A fork's build may not run it, or may not run a stage that it needs.
    FORK = "fork"
    # Its own `when` is false, or those of all its benchmarks are.
    CONDITION = "condition"
    # A stage that it needs is skipped.
    SKIPPED_NEED = "skipped-need"
    # The change touches only other projects of the repository.
    OTHER_PROJECT = "other-project"
    # It publishes, which neither a pull request does, nor a local run that does not name it.
    NOT_PUBLISHING = "not-publishing"


# The first release stored only these sentences. Its agents still go by them, so the planner keeps to them too.
NOT_SELECTED_REASON = "not selected"
FORK_SECRET_REASON = "it needs a secret, and a fork's build gets none"
FORK_HOST_REASON = "a fork's build runs nothing on the host (see jenkins.fork_host_stages)"
FORK_NEED_REASON = "it needs a stage that a fork's build may not run"

_CAUSE_OF_REASON = {
    NOT_SELECTED_REASON: SkipCause.NOT_SELECTED,
    FORK_SECRET_REASON: SkipCause.FORK,
    FORK_HOST_REASON: SkipCause.FORK,
    FORK_NEED_REASON: SkipCause.FORK,
}


def with_skip_cause(record: object) -> object:
    """Return a stored record with a `skip_cause` that this release knows, or with none.

    A record of the first release gets the cause of its sentence. A later release's cause is passed over.
    """
    if not isinstance(record, dict):
        return record
    cause = record.get("skip_cause")
    reason = record.get("reason")
    if cause is None and isinstance(reason, str) and reason in _CAUSE_OF_REASON:
        return {**record, "skip_cause": _CAUSE_OF_REASON[reason]}
    if cause is not None and cause not in tuple(SkipCause):
        return {**record, "skip_cause": None}
    return record
