import json

import jsonschema
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ci_lib
from ci_lib import Conditional, Defaults, Gpu, Parameter, Pipeline, Stage
from ci_lib.config.digest import digest
from ci_lib.config.schema import json_schema
from tests.config.samples import RICH
from tests.support.project import ROOT

SHIPPED = [*(ROOT / "ci_lib/templates").glob("*/ci.yaml"), *(ROOT / "examples").glob("*/ci.yaml")]


def test_a_loaded_pipeline_survives_to_yaml_with_its_scripts_readable(config):
    pipeline = config.load_raw(RICH)
    again = config.load_raw(pipeline.to_yaml())
    assert again == pipeline
    assert ci_lib.render_jenkinsfile(again) == ci_lib.render_jenkinsfile(pipeline)
    assert "      cmake --build build\n" in pipeline.to_yaml()


def test_a_pipeline_built_in_code_equals_its_file(config):
    built = Pipeline(
        name="p",
        parameters={"FULL": Parameter(type="boolean", default=True), "TEXT": Parameter(type="string", default=None)},
        defaults=Defaults(image="debian", agent=None),
        stages={
            "a": Stage(run="make", image=None, gpu=None, when=None, matrix={"N": [1, 2.5, False]}),
            "b": Stage(run="x", gpu=Gpu(vendor="amd", count=2), env={"A": Conditional(when="FULL", then=1, else_=0)}),
        },
    )
    saved = config.load_raw(built.to_yaml())
    assert saved == built
    assert (saved.stage("a").image, saved.stage("a").matrix) == (None, [{"N": ["1", "2.5", "false"]}])
    assert ci_lib.render_jenkinsfile(saved) == ci_lib.render_jenkinsfile(built)


@settings(max_examples=80)
@example("null")
@example(" a\n\x85\n\n")
@example("a\r\n\tb \n")
@given(st.text(st.characters(codec="utf-8", min_codepoint=1) | st.sampled_from("\n '#:\u2028\ufeff"), max_size=20))
def test_any_text_survives_to_yaml(config, text):
    built = Pipeline(name="p", stages={"a": Stage(run="x")}, parameters={"P": Parameter(type="string", default=text)})
    assert config.load_raw(built.to_yaml()).parameters["P"].default == text


def test_a_pipeline_built_in_code_is_checked():
    with pytest.raises(ValueError, match="not a duration"):
        Stage(run="x", timeout="soon")
    with pytest.raises(ci_lib.ConfigError, match=r"stages\.a\.needs\.0: unknown stage 'b'"):
        ci_lib.render_jenkinsfile(Pipeline(name="p", stages={"a": Stage(run="x", needs="b")}))


def test_the_digest_is_the_one_that_committed_jenkinsfiles_hold(config):
    """If this fails, every user's Jenkinsfile is refused after an upgrade. Mend the code, not the value."""
    assert digest(config.load_raw(RICH)) == "46201855f6a5851f063fd05d17018f442805b9cbd405b0c9a9fdf3dd1ada98f6"


def test_a_new_optional_key_leaves_the_digest_alone():
    class LaterStage(Stage):
        retries: int = 0
        inputs: list[str] = []

    class LaterPipeline(Pipeline):
        service: ci_lib.Keep | None = None
        stages: dict[str, LaterStage]

    data = {"name": "p", "stages": {"a": {"run": "x"}}}
    assert digest(LaterPipeline(**data)) == digest(Pipeline(**data))
    assert digest(LaterPipeline(**data, service={"builds": 1})) != digest(Pipeline(**data))


def test_the_digest_ignores_how_the_data_is_written(config):
    one = config.load("defaults: {agent: a}\nstages: {a: {run: x, gpu: amd}, b: {run: y}}")
    other = config.load("""
        x-a: &a {agent: "a"}  # shared
        main_branch: main
        jenkins: {retry_wait: 15m}
        stages:
          b: {<<: *a, run: [y], allow_failure: no}
          a: {gpu: {count: 1, vendor: amd}, run: x, <<: *a}
    """)
    assert digest(one) == digest(other)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("source: /data", "source: /etc"),
        ("TOKEN: upload", "TOKEN: admin"),
        ("image: null, ", ""),
        ("capabilities: SYS_PTRACE", "capabilities: SYS_ADMIN"),
        ("devices: [/dev/kfd]", "devices: []"),
        ("[6.2, 6.10]", "[6.10, 6.2]"),
        ("fork_host_stages: true", "fork_host_stages: false"),
    ],
)
def test_the_digest_sees_a_change_of_data(config, before, after):
    assert digest(config.load_raw(RICH)) != digest(config.load_raw(RICH.replace(before, after)))


def test_the_digest_sees_the_order_of_axes(config):
    one = config.load("stages: {a: {run: x, matrix: {A: 1, B: 2}}}")
    other = config.load("stages: {a: {run: x, matrix: {B: 2, A: 1}}}")
    assert digest(one) != digest(other)


@pytest.fixture(scope="module")
def editor():
    """A validator that applies the schema as an editor would."""
    schema = json.loads(json_schema())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_accepts_the_templates_the_example_and_every_key(editor):
    assert len(SHIPPED) >= 3
    included_files = (ROOT / "ci_lib/templates").glob("*/ci/*.yaml")
    for text in RICH, *(path.read_text() for path in [*SHIPPED, *included_files]):
        editor.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("version: 1\n", ""),
        ("main_branch", "mainbranch"),
        ("install:", "instal:"),
        ('arch: "', 'arc: "'),
        ("else: 0", "els: 0"),
        ("read_only", "readonly"),
        ("tree:", "tre:"),
        ("type: boolean", "type: bool"),
        ("kind: password", "kind: pasword"),
    ],
)
def test_the_schema_rejects_a_typo(editor, right, wrong):
    assert not editor.is_valid(yaml.safe_load(RICH.replace(right, wrong)))
