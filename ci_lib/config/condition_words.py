"""The words that have a meaning in every condition."""

from collections.abc import Mapping

TRIGGERS = ("push", "pull_request", "schedule", "comment", "manual", "local")
FUNCTIONS = ("changed", "only_changed")
# What every condition may ask about the build, and the type of each answer.
BUILD_VARIABLES: Mapping[str, type] = {
    "branch": str,
    "tag": str,
    "version_tag": str,
    "trigger": str,
    "pull_request": int,
}
