from typing import get_args

import pytest

import ci_lib
from ci_lib import Pipeline, Stage
from ci_lib.config.sections import Section


def test_every_exported_name_is_there():
    assert all(getattr(ci_lib, name).__name__ == name for name in ci_lib.__all__)


def test_every_mapping_of_the_configuration_has_a_public_class():
    names = set()
    pending = [Pipeline]
    while pending:
        annotation = pending.pop()
        pending += get_args(annotation)
        is_section = isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, Section)
        if is_section and annotation.__name__ not in names:
            names.add(annotation.__name__)
            pending += [field.annotation for field in annotation.model_fields.values()]

    assert {"Stage", "Mount", "CsvLayout"} <= names <= set(ci_lib.__all__)


def test_a_pipeline_built_in_code_runs_and_renders_like_its_saved_file(project, monkeypatch):
    monkeypatch.chdir(project.root)
    pipeline = Pipeline(name="demo", stages={"a": Stage(run="echo hi"), "b": Stage(run="exit 1", needs="a")})
    (project.root / "ci.yaml").write_text(pipeline.to_yaml())
    endings = []

    class RecordingListener(ci_lib.Listener):
        def ended(self, stage, result):
            endings.append((stage, result.status))

    result = ci_lib.run(pipeline, listener=RecordingListener())

    assert endings == [("a", "passed"), ("b", "failed")]
    assert (result.status, result.exit_code) == (ci_lib.Status.FAILED, 1)
    assert ci_lib.RunResult.load(result.folder) == result
    assert ci_lib.render_jenkinsfile(pipeline) == project.cli("generate", "-o", "-").stdout


@pytest.mark.parametrize("function", [ci_lib.run, ci_lib.render_jenkinsfile])
def test_a_pipeline_built_in_code_is_checked(function):
    with pytest.raises(ci_lib.ConfigError, match="unknown stage 'absent'"):
        function(Pipeline(name="demo", stages={"a": Stage(run="true", needs="absent")}))
