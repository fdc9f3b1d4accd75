"""The stages that a comment or a parameter asks for. Its text is only ever compared with known names."""

import os
import re
from collections.abc import Sequence

from ci_lib.config.graph import cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.errors import UsageError
from ci_lib.jenkins.protocol import PlanRequest
from ci_lib.plan.model import BuildContext

_LONGEST_NAME_SHOWN = 60


def selected_stages(pipeline: Pipeline, request: PlanRequest, facts: BuildContext) -> list[str]:
    """Return the names of the stages that the build was asked for. No name stands for the whole build."""
    comment_command = (pipeline.github.comment or "").strip()
    # A rerun carries the comment of the build that it repeats, so the trigger decides whether that counts.
    if facts.trigger == "comment" and comment_command:
        text = _text_after_command(os.environ.get("GITHUB_COMMENT", ""), comment_command)
    else:
        text = str(request.parameters.get(pipeline.jenkins.stages_parameter or "") or "")

    names = list(dict.fromkeys(re.findall(r"[^\s,]+", text)))
    if names:
        _require_known(names, pipeline)
    return names


def _text_after_command(comment: str, command: str) -> str:
    lines = comment.strip().splitlines()
    if not lines or not lines[0].startswith(command):
        return ""
    return lines[0].removeprefix(command)


def _require_known(names: Sequence[str], pipeline: Pipeline) -> None:
    known_names = {name for cell in cells_of(pipeline).values() for name in (cell.name, cell.id)}
    for name in names:
        if name not in known_names:
            # Anyone may have written the name, and it will be shown in the build's description.
            safe_name = re.sub(r"[^\w.-]", "?", name[:_LONGEST_NAME_SHOWN])
            hint = suggestion(safe_name, known_names) or f" The stages are: {', '.join(pipeline.stages)}."
            raise UsageError(f"the build was asked for {safe_name!r}, which is no stage.{hint}")
