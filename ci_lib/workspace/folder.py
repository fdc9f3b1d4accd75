"""A stage's private folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StageFolder:
    """The stage writes only in `workspace`, and reads what ci-lib has put in `inputs`."""

    root: Path
    # The name of the folder in the workspace in which the stage's commands start.
    project_root: str = ""

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def working_folder(self) -> Path:
        return self.workspace / self.project_root

    @property
    def inputs(self) -> Path:
        """The folder of the stage's scripts, packages and secret files."""
        return self.root / "inputs"

    @property
    def packages(self) -> Path:
        return self.inputs / "packages"

    def write_input(self, name: str, content: bytes, mode: int = 0o644) -> Path:
        """Write a file for the stage to read, and return its path on this machine."""
        path = self.inputs / name
        path.write_bytes(content)
        path.chmod(mode)
        return path
