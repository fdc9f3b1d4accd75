"""The starting files that `ci-lib init` writes."""

import json
import os
import re
from pathlib import Path

from ci_lib.config.problems import suggestion
from ci_lib.errors import UsageError

_FOLDER = Path(__file__).parent


def template_names() -> list[str]:
    return sorted(path.name for path in _FOLDER.iterdir() if (path / "ci.yaml").exists())


def _project_name(folder: Path) -> str:
    """History and caches go by the pipeline's name, so two projects must not share one."""
    return json.dumps(re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name)[:100] or "my-project")


def write_template(name: str, folder: Path) -> list[Path]:
    """Write all of the template's files, or none if one would be overwritten. Returns their paths."""
    names = template_names()
    if name not in names:
        raise UsageError(f"unknown template {name!r}.{suggestion(name, names)} There are: {', '.join(names)}.")
    sources = {path.relative_to(_FOLDER / name): path for path in (_FOLDER / name).rglob("*") if path.is_file()}
    if present := sorted(str(path) for path in sources if os.path.lexists(folder / path)):
        raise UsageError(f"nothing was written, since init never overwrites: {', '.join(present)} exists already")
    for path, source in sources.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (folder / path).open("xb") as file:
            file.write(
                source.read_bytes().replace(b"\nname: my-project\n", f"\nname: {_project_name(folder)}\n".encode())
            )
    return sorted(sources)
