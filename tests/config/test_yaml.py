import json
import re

import pytest

import ci_lib
from ci_lib.config.digest import digest
from ci_lib.config.loading import load_layers
from tests.config.samples import RICH

AWKWARD = ["it's", 'say "hi"', "$HOME $(id)", "\\u0041", "two\nlines", "back\\", "é\u2028😀"]


@pytest.mark.parametrize("spelling", ["6.10", "on", "no", "010", "1e3", "0x1F", "1_000", "12:30", "2024-01-02", "True"])
def test_a_scalar_keeps_its_spelling(config, spelling):
    pipeline = config.load(f"""
        parameters:
          P:
            type: choice
            choices: {spelling}
        stages:
          a:
            run: {spelling}
            env:
              "ON": {spelling}
    """)
    assert pipeline.parameters["P"].choices == pipeline.stages["a"].run == [spelling]
    assert pipeline.stages["a"].env == {"ON": spelling}


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(config):
    stage = config.load("""
        x-one: &one {run: one, agent: one}
        x-two: &two {run: two, agent: two, timeout: 2h}
        stages:
          a: {run: own, <<: [*one, *two]}
    """).stages["a"]
    assert (stage.run, stage.agent, stage.timeout) == (["own"], "one", "2h")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages:\n\ta: {run: x}", "ci.yaml:4:1: not valid YAML"),
        ("stages:\n\ta: {run: x}", "Indent with spaces"),
        ("stages:\n  a:\n    run: x\n\tagent: y", "Indent with spaces"),
        ("stages:\n  a:\n    run: |\n\tmake", "Indent with spaces"),
        ("stages:\n  a:\n    gpu: {vendor: amd, arch: ${ARCH}}", 'quotes around a value with ${NAME}: "${NAME}"'),
        ('stages:\n  a:\n    gpu: {vendor: "amd", arch: ${ARCH}}', "quotes around a value with ${NAME}"),
        ("stages:\n  a:\n    gpu: {vendor: amd,\n      arch: ${ARCH}}", "quotes around a value with ${NAME}"),
        ("stages:\n  a:\n    needs: [build.${ARCH}]", "quotes around a value with ${NAME}"),
        ("stages:\n  a:\n    junit: *.xml", "Put quotes around a value that starts with"),
        ("stages:\n  a:\n    agent: !gpu", "starts with '!'"),
        ("stages:\n  a:\n    run: echo a: b", "holds ': '"),
        ('stages:\n  a:\n    run: echo "a: b"', "holds ': '"),
        ('stages:\n  a:\n    run: "$CXX" main.cpp', "starts with a quote"),
        ("stages:\n  a:\n    when: 'a' in branch", "starts with a quote"),
        ('stages:\n  a:\n    fail_on: "\\d+ errors"', "single quotes"),
        ("stages:\n  a:\n    run: x\n\xa0\xa0b:\n    run: x", "no-break space"),
        ("stages:\n  a:\n    run:\xa0x\n    agent: y", "Line 5 holds a no-break space"),
        ("stages: {a: {run: x}}\n```", "Markdown fence"),
        ("stages: {a: {run: x}}\n---\nname: b", "a second YAML document"),
        ("stages: &s {a: *s}", "no anchor &s is complete"),
        ("stages: {a: {run: x, <<: text}}", "'<<' takes a mapping"),
        ("stages: {a: {run: x}}\n\x1a", "control character U+001A"),
        ("stages: {a: {run: x, x-note: y}}", "unknown key 'x-note'"),
    ],
)
def test_a_slip_in_the_yaml_gets_a_hint(config, text, message):
    assert message in "\n".join(config.problems(text))


each_line_end = pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
each_encoding = pytest.mark.parametrize(
    ("bom", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)


def saved_as(text, bom, encoding, newline):
    return (bom + text.replace("\n", newline)).encode(encoding)


@each_line_end
@each_encoding
def test_however_the_file_is_saved_the_jenkinsfile_is_the_same(config, bom, encoding, newline):
    saved = config.load_raw(saved_as(RICH, bom, encoding, newline))
    assert ci_lib.render_jenkinsfile(saved) == ci_lib.render_jenkinsfile(config.load_raw(RICH))


@each_line_end
@each_encoding
@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("version: 1", "version: 2", "ci.yaml:1:10: this ci-lib reads version 1"),
        ('included"}', 'included", tpye: x}', "ci.yaml:5:83: unknown key 'tpye'"),
        ("café", "café\x1a", "ci.yaml:5:71: remove the control character U+001A"),
        ("  ROCM: {", "\tROCM: {", "ci.yaml:6:1: not valid YAML"),
        ("  ROCM: {", "\tROCM: {", "Indent with spaces"),
    ],
)
def test_however_the_file_is_saved_a_problem_has_the_same_place(config, bom, encoding, newline, right, wrong, message):
    with pytest.raises(ci_lib.ConfigError, match=re.escape(message)):
        config.load_raw(saved_as(RICH.replace(right, wrong), bom, encoding, newline))


@pytest.mark.parametrize("text", [RICH, RICH.replace("é", "e")], ids=["accented", "ascii"])
@pytest.mark.parametrize(
    ("bom", "encoding"), [("", "utf-16-le"), ("", "utf-16-be"), ("\ufeff", "utf-32-le"), ("\ufeff", "utf-32-be")]
)
def test_an_encoding_that_pyyaml_does_not_read_is_refused_with_advice(config, text, bom, encoding):
    with pytest.raises(ci_lib.ConfigError, match=r"^ci\.yaml:\d+:\d+: .*[Ss]ave (it|the file) as UTF-8"):
        config.load_raw(saved_as(text, bom, encoding, "\n"))


def test_utf_16_that_is_cut_short_is_refused_at_its_end(config):
    with pytest.raises(ci_lib.ConfigError, match=r"ci\.yaml:2:7: this is not UTF-16"):
        config.load_raw("version: 1\r\nname: p".encode("utf-16")[:-1])


def test_a_legacy_encoding_is_named_with_the_place_of_its_first_odd_byte(config):
    with pytest.raises(ci_lib.ConfigError, match=r"ci\.yaml:5:70: this is not UTF-8"):
        config.load_raw(RICH.encode("cp1252"))


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_is_refused_as_a_name_and_intact_as_a_value(config, text):
    quoted = json.dumps(text, ensure_ascii=False).replace("\u2028", "\\L")
    assert "is not a name" in config.problem(f"stages: {{{quoted}: {{run: x}}}}")
    pipeline = config.load(f"""
        parameters: {{P: {{type: string, default: {quoted}, description: {quoted}}}}}
        stages: {{a: {{run: {quoted}, env: {{E: {quoted}}}}}}}
    """)
    parameter = pipeline.parameters["P"]
    stage = pipeline.stages["a"]
    assert {parameter.default, parameter.description, stage.run[0], stage.env["E"]} == {text}
    assert config.load_raw(pipeline.to_yaml()) == pipeline


def test_a_schedule_refuses_a_value_that_jenkins_would_split(config):
    assert "cannot carry" in config.problem("""
        parameters: {P: {type: string}}
        schedules: {cron: "@daily", parameters: {P: a;b}}
        stages: {a: {run: x}}
    """)


def test_overlays_merge_mappings_replace_lists_and_delete_with_null(config):
    pipeline = config.load(
        "stages: {a: {run: [one, two], env: {A: 1, B: 2}, timeout: 1h}, b: {run: x}}",
        "stages: {a: {run: three, env: {B: null, C: 3}, timeout: 2h}, b: null, absent: null}",
        "# nothing yet",
        "stages: {a: {timeout: 3h}}",
    )
    assert pipeline.stages == {"a": ci_lib.Stage(run="three", env={"A": "1", "C": "3"}, timeout="3h")}


def test_a_problem_in_an_overlay_is_placed_in_the_overlay(config):
    assert config.problem("stages: {a: {run: x}}", "stages:\n  a: {timeout: 0}").startswith("overlay1.yaml:2:16: ")


def test_a_stage_takes_merges_replaces_or_cancels_the_defaults(config):
    pipeline = config.load(
        """
        defaults: {image: debian, agent: big, env: {A: 1, B: 2}, container: {network: none, user: root}}
        stages:
          plain: {run: x}
          own: {run: x, agent: small, image: null, env: {B: null, C: 3}, container: {user: null, shm_size: 1g}}
        """,
        "stages: {plain: {agent: null}}",
    )
    plain = pipeline.stage("plain")
    own = pipeline.stage("own")
    assert (plain.image, plain.agent, plain.env) == ("debian", None, {"A": "1", "B": "2"})
    assert (own.image, own.agent, own.env) == (None, "small", {"A": "1", "B": None, "C": "3"})
    assert own.container == ci_lib.Container(network="none", shm_size="1g")


def test_an_overlay_from_outside_the_checkout_is_embedded_without_loss(project, tmp_path):
    first = project.write("ci/ci.yaml", RICH)
    outside = tmp_path / "site.yaml"
    outside.write_text('stages: {publish: null, lint: {env: {A: 6.10, B: "null", C: "a\\n\\u00e9\\N", D: ""}}}')
    pipeline = ci_lib.load(first, outside)
    assert pipeline.origin.checkout == project.root
    assert [layer.path for layer in pipeline.origin.layers] == ["ci/ci.yaml", None]
    assert digest(load_layers(project.root, pipeline.origin.layers)) == digest(pipeline)


def test_ci_yaml_is_found_from_a_folder_below_it(project, monkeypatch):
    project.write("ci.yaml", RICH)
    monkeypatch.chdir(project.write("src/deep/file", "").parent)
    assert ci_lib.load().name == "kernels"


def test_a_missing_file_says_what_to_do(project, monkeypatch):
    monkeypatch.chdir(project.root)
    with pytest.raises(ci_lib.UsageError, match="ci-lib init"):
        ci_lib.load()
    with pytest.raises(ci_lib.UsageError, match=r"cannot read other\.yaml: No such file"):
        ci_lib.load("other.yaml")
