"""The part of a checkout that a pipeline is about."""

import os
from collections.abc import Sequence
from functools import cached_property

from ci_lib.results.base import Layer
from ci_lib.results.run import Record
from ci_lib.system.cone import WHOLE, Cone, folders_above

# Formatters, linters and test tools look for these, and for hidden files, in the folders above the one they run in.
_SETTINGS_FOUND_UPWARDS = ("conftest.py", "pyproject.toml", "pytest.ini", "ruff.toml", "setup.cfg", "tox.ini")


class Project(Record):
    """A project's place in its repository. Every path here counts from the top, which is the empty name."""

    # The folder in which steps start.
    root: str = ""
    # The other folders that stages get. With None they get the whole checkout.
    sparse: tuple[str, ...] | None = None
    # The files and folders that a change must touch to concern the project. None lies in another.
    inputs: tuple[str, ...] = ("",)
    # These concern the project even if its stages do not get them.
    configuration_files: tuple[str, ...] = ()

    @cached_property
    def cone(self) -> Cone:
        """The files that stages get."""
        if self.sparse is None:
            return WHOLE
        return Cone.of([self.root, *self.sparse])

    @property
    def is_whole_checkout(self) -> bool:
        return self.inputs == ("",) and self.sparse is None

    def depends_on(self, name: str) -> bool:
        """Return whether a change to a file concerns the project. A name that ends in a slash is any file there."""
        if self.is_whole_checkout or name in self.configuration_files:
            return True
        path = name.removesuffix("/")
        if not self.cone.has_file(path) and not self.cone.reaches_into(path):
            # A script may name a folder above the project's, but it finds only the cone's files there.
            return False
        if path in self._folders_above_inputs or not self._input_set.isdisjoint([path, *folders_above(path)]):
            return True
        folder, _, file_name = name.rpartition("/")
        is_setting = file_name.startswith(".") or file_name in _SETTINGS_FOUND_UPWARDS
        return is_setting and folder in folders_above(self.root)

    def own_paths(self, names: Sequence[str]) -> Sequence[str]:
        """Return those of the paths that concern the project."""
        if self.is_whole_checkout:
            return names
        return [name for name in names if self.depends_on(name)]

    @cached_property
    def _input_set(self) -> frozenset[str]:
        return frozenset(self.inputs)

    @cached_property
    def _folders_above_inputs(self) -> frozenset[str]:
        """A submodule, a link or a deleted file can have such a name."""
        return frozenset(folder for name in self.inputs for folder in folders_above(name))


WHOLE_CHECKOUT = Project.model_construct()


def pipeline_files(layers: Sequence[Layer], included_files: Sequence[str]) -> tuple[str, ...]:
    """Return the files of the checkout that a pipeline was read from, and the Jenkinsfile beside each layer."""
    layer_files = [layer.path for layer in layers if layer.path]
    jenkinsfiles = [os.path.join(os.path.dirname(path), "Jenkinsfile") for path in layer_files]
    return (*layer_files, *included_files, *jenkinsfiles)
