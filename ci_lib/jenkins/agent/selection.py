"""The stages that a comment or a parameter asks for. Its text is only ever compared with known names."""

import os
import re

from ci_lib.config.graph import cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.problems import suggestion
from ci_lib.errors import UsageError
from ci_lib.jenkins.protocol import PlanRequest
from ci_lib.plan.model import BuildContext


def selected_stages(pipeline: Pipeline, request: PlanRequest, facts: BuildContext) -> list[str]:
    """Empty for the whole build."""
    asked = str(request.parameters.get(pipeline.jenkins.stages_parameter or "") or "")
    # A rerun carries the comment of the build that it repeats, so the trigger decides.
    if facts.trigger == "comment" and (command := (pipeline.github.comment or "").strip()):
        first_line = next(iter(os.environ.get("GITHUB_COMMENT", "").strip().splitlines()), "")
        asked = first_line.removeprefix(command) if first_line.startswith(command) else ""
    names = list(dict.fromkeys(filter(None, re.split(r"[\s,]+", asked))))
    known = {name for cell in cells_of(pipeline).values() for name in (cell.name, cell.id)} if names else set()
    for name in names:
        if name not in known:
            shown = re.sub(r"[^\w.-]", "?", name[:60])
            hint = suggestion(shown, known) or f" The stages are: {', '.join(pipeline.stages)}."
            raise UsageError(f"the build was asked for {shown!r}, which is no stage.{hint}")
    return names
