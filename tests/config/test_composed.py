"""A pipeline is the same however it is cut into files and fragments."""

import json
import random

import jsonschema
import pytest
import yaml

import ci_lib
from ci_lib.config import document
from ci_lib.config.digest import digest
from ci_lib.config.schema import json_schema
from tests.config.samples import RICH

DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def split(mapping, rng):
    """Return two mappings that give `mapping` if the second is laid over the first."""
    lower = {}
    upper = {}
    # The keys are cut in their order, since that of a matrix's axes counts.
    cut = rng.randint(0, len(mapping))
    for index, (key, value) in enumerate(mapping.items()):
        if index >= cut:
            upper[key] = value
        elif isinstance(value, dict):
            lower[key], upper[key] = split(value, rng)
        elif isinstance(value, list):
            middle = rng.randint(1, len(value))
            lower[key], upper[f"{key}+"] = value[:middle], value[middle:]
        else:
            lower[key] = value
    return lower, upper


def composed_files(data, rng):
    """Return files that come to `data`: ci.yaml, and the two that it includes, one through the other."""
    fragments = {}
    stages = {}
    for name, stage in data["stages"].items():
        fragments[f"under-{name}"], own_keys = split(stage, rng)
        stages[name] = {"extends": [f"under-{name}"], **own_keys}
    settings = {key: value for key, value in data.items() if key not in ("stages", "version") and key[:2] != "x-"}

    lower_fragments, upper_fragments = split(fragments, rng)
    lower_settings, upper_settings = split(settings, rng)
    return {
        "deep.yaml": {**lower_settings, "fragments": lower_fragments},
        "stages.yaml": {"include": "deep.yaml", "stages": stages},
        "ci.yaml": {"version": "1", "include": ["stages.yaml"], **upper_settings, "fragments": upper_fragments},
    }


def load_composed(folder, seed):
    data = document.parse(RICH, "ci.yaml").root.plain()
    for name, content in composed_files(data, random.Random(seed)).items():
        (folder / name).write_text(yaml.dump(content, Dumper=DUMPER, sort_keys=False))
    return ci_lib.load(folder / "ci.yaml")


def test_a_composed_pipeline_has_the_digest_of_its_merged_form_and_prints_as_that(config):
    whole = config.load_raw(RICH)
    for seed in range(25):
        composed = load_composed(config.root, seed)
        assert digest(composed) == digest(whole), seed
        assert config.load_raw(composed.to_yaml()) == whole, seed


def test_check_prints_block_yaml_that_gives_the_same_jenkinsfile(project):
    jenkinsfile = ci_lib.render_jenkinsfile(load_composed(project.root, seed=0))

    printed = project.cli("check", "--print").stdout

    collections = [event for event in yaml.parse(printed) if isinstance(event, yaml.CollectionStartEvent)]
    assert sum(bool(event.flow_style) for event in collections) == printed.count(": {}\n") + printed.count(": []\n")
    assert "café" in printed
    project.write("ci.yaml", printed)
    assert project.load().origin.included_files == ()
    assert ci_lib.render_jenkinsfile(project.load()) == jenkinsfile


@pytest.fixture(scope="module")
def editor():
    return jsonschema.Draft202012Validator(json.loads(json_schema()))


def test_an_editor_accepts_each_file_of_a_composed_pipeline(editor):
    for seed in range(5):
        for content in composed_files(yaml.safe_load(RICH), random.Random(seed)).values():
            editor.validate({**content, "version": 1} if "version" in content else content)


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("stages: {a: {tests: {t: {timeout: 1h}, gone: null}}, gone: null}", True),
        ("{version: 1, name: p, fragments: {f: {tests: {t: {timeout: 1h}}}}, stages: {a: {run+: x}}}", True),
        ("{version: 1, name: p, stages: {a: {extends: f, tests: {t: {timeout: 1h}}}}}", True),
        ("{version: 1, name: p, stages: {a: {tests: {t: {timeout: 1h}}}}}", False),
        ("stages: {a: {benchmarks: {b: {cases: {A: {command: x}}}}}}", True),
        ("fragments: {f: {instal: x}}", False),
        ("stages: {a: {extends: f, timeout+: 1h}}", False),
        ("include: {file: x}", False),
    ],
)
def test_an_editor_demands_a_key_only_where_nothing_else_could_give_it(editor, text, is_valid):
    assert editor.is_valid(yaml.safe_load(text)) == is_valid
