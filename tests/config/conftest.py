import textwrap

import pytest

import ci_lib
from ci_lib.config.loading import load_layers
from ci_lib.results.base import Layer


class ConfigFiles:
    """Configuration files in a folder of their own. The first is ci.yaml, the others are overlays."""

    def __init__(self, root):
        self.root = root

    def load_raw(self, *contents):
        """Write each of the contents, text or bytes, to a file as it is, and load the files."""
        layers = []
        for number, content in enumerate(contents):
            name = "ci.yaml" if number == 0 else f"overlay{number}.yaml"
            if isinstance(content, str):
                content = content.encode()
            (self.root / name).write_bytes(content)
            layers.append(Layer(path=name))
        return load_layers(self.root, layers)

    def load(self, text, *overlays):
        """Load `text` with a version and a name before it, so that it starts on line 3."""
        body = textwrap.dedent(text).lstrip("\n")
        return self.load_raw(f"version: 1\nname: project\n{body}", *overlays)

    def problems(self, text, *overlays):
        """Return the messages with which `load` refuses the files."""
        with pytest.raises(ci_lib.ConfigError) as caught:
            self.load(text, *overlays)
        return [str(problem) for problem in caught.value.problems]

    def problem(self, text, *overlays):
        """Return the message with which `load` refuses the files, which must be the only one."""
        problems = self.problems(text, *overlays)
        assert len(problems) == 1, problems
        return problems[0]


@pytest.fixture
def config(tmp_path):
    return ConfigFiles(tmp_path)
