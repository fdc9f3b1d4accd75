"""`fragments`, `extends` and `KEY+`."""

import pytest

from ci_lib import Stage


def test_a_stage_lies_over_its_fragments_and_takes_each_once(config):
    pipeline = config.load("""
        fragments:
          left: {extends: base, run+: left, agent: left, env: {B: left}}
          right: {extends: base, run+: right, agent: right, when: null}
          base: {run: base, agent: base, when: tag, timeout: 1h, env: {A: base, B: base}}
        stages:
          a: {extends: [left, right], run+: own, timeout: null, env: {C: own}}
          b: {extends: base}
    """)
    env = {"A": "base", "B": "left", "C": "own"}
    assert pipeline.stages["a"] == Stage(run=["base", "left", "right", "own"], agent="right", env=env)
    assert pipeline.stages["b"].run == ["base"]


def test_a_fragment_may_be_written_in_another_file_than_its_stage_and_changed_in_a_third(config):
    (config.root / "more.yaml").write_text("fragments: {f: {run: one, agent: one}}\nstages: {b: {extends: g}}")
    pipeline = config.load(
        "include: more.yaml\nfragments: {f: {run+: two}, g: {run: other}}\nstages: {a: {extends: f, run+: own}}",
        "fragments: {f: {agent: three}, h: {timeout: 1h}}\nstages: {a: {extends+: h}, b: {extends: f}}",
    )
    assert pipeline.stages["a"] == Stage(run=["one", "two", "own"], agent="three", timeout="1h")
    assert pipeline.stages["b"] == Stage(run=["one", "two"], agent="three")


@pytest.mark.parametrize(
    "overlay",
    [
        "stages: {a: {tests: {slow: null}, when: null}}",
        "stages: {a: {run: other}}",
        "stages: {a: {run: null}}",
        "stages: {a: {run+: more, container: {mounts+: {source: /c, target: /c}}}}",
    ],
)
def test_an_overlay_acts_on_a_stage_as_it_is_printed(config, overlay):
    text = """
        defaults: {image: debian, container: {mounts: {source: /a, target: /a}}}
        fragments:
          f: {run: one, when: tag, tests: {fast: {runner: gtest, path: a}, slow: {runner: gtest, path: b}}}
        stages:
          a: {extends: f, run+: two, when: pull_request, tests: {slow: {timeout: 1h}}}
    """
    printed = config.load(text).to_yaml()
    assert config.load(text, overlay) == config.load_raw(printed, overlay) != config.load(text)


@pytest.mark.parametrize(
    ("beneath", "above", "merged"),
    [
        ("junit: [a, b]", "junit+: [c, a]", "junit: [a, b, c, a]"),
        ("junit: a", "junit+: b", "junit: [a, b]"),
        ("", "junit+: b", "junit: b"),
        ("junit: null", "junit+: b", "junit: b"),
        ("junit: a", "junit+: []", "junit: a"),
        ("junit: a", "junit+: c, junit: b", "junit: [b, c]"),
        ("junit+: a", "junit: b", "junit: b"),
        ("matrix: {A: 1}", "matrix: {A+: 2}", "matrix: {A: [1, 2]}"),
        ("matrix: {A: 1}", "matrix+: {A: 2, B: 3}", "matrix: [{A: 1}, {A: 2, B: 3}]"),
        ("packages: {p: a.deb}", "packages: {p+: b.deb}", "packages: {p: [a.deb, b.deb]}"),
        ("packages: {p: {ctest: b}}", "packages: {p: {files+: x}}", "packages: {p: {ctest: b, files: x}}"),
        ("", "run+: {ninja: {folder: b, targets+: t}}", "run: [x, {ninja: {folder: b, targets: t}}]"),
    ],
)
def test_a_plus_appends_to_what_lies_beneath(config, beneath, above, merged):
    def stage(keys):
        return f"{{{keys}}}" if keys.startswith("run:") else f"{{run: x, {keys}}}"

    expected = config.load(f"stages: {{a: {stage(merged)}}}")
    assert config.load(f"stages: {{a: {stage(beneath)}}}", f"stages: {{a: {{{above}}}}}") == expected
    assert config.load(f"fragments: {{f: {stage(beneath)}}}\nstages: {{a: {{extends: f, {above}}}}}") == expected


def test_a_plus_appends_to_the_defaults_unless_the_stage_has_its_own_list(config):
    pipeline = config.load(
        """
        defaults: {image: debian, container: {mounts: {source: /a, target: /a}}}
        fragments: {own: {container: {mounts: {source: /b, target: /b}}}}
        x-more: &more {run: x, container: {mounts+: {source: /c, target: /c}}}
        stages: {a: *more, b: {<<: *more, extends: own}, c: {run: x}}
        """,
        "defaults: {container: {mounts+: {source: /d, target: /d}}}",
    )
    sources = {name: [mount.source for mount in pipeline.stage(name).container.mounts] for name in "abc"}
    assert sources == {"a": ["/a", "/d", "/c"], "b": ["/b", "/c"], "c": ["/a", "/d"]}


def test_a_glob_or_a_metric_may_still_end_in_a_plus(config):
    stage = config.load("""
        stages:
          a:
            run: {ninja: {folder: b, data: {"*.c++": t}}}
            benchmarks: {data: {run: x, format: csv, metrics: {C++: {better: lower}}, result_files+: r}}
    """).stages["a"]
    benchmark = stage.benchmarks["data"]
    assert (stage.run[0].ninja.data, list(benchmark.metrics)) == ({"*.c++": ["t"]}, ["C++"])
    assert benchmark.result_files == ["r"]


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ("env+: {B: 2}", "1:14: 'env+' appends to a list, but 'env' is not one. Write it without the '+'."),
        ("env: {A+: 2}", "1:20: 'A+' appends to a list, but 'A' is not one."),
        ("timeout+: 1h", "1:14: 'timeout+' appends to a list, but 'timeout' is not one."),
        ("packages: {p+: x}", "1:25: 'p+' appends to a list, but 'p' is a mapping at ci.yaml:3:49"),
        ("run+: null", "1:14: 'run+' appends to a list, but has no items"),
        ("rnu+: x", "1:14: unknown key 'rnu' in stage 'a'. Did you mean 'run'?"),
        ("run++: x", "1:14: unknown key 'run+' in stage 'a'."),
        ("needs+: [b]", "1:23: unknown stage 'b'"),
        ("extend: f", "1:14: unknown key 'extend' in stage 'a'. Did you mean 'extends'?"),
    ],
)
def test_a_wrong_plus_is_refused_where_it_stands(config, overlay, message):
    base = "stages: {a: {run: x, env: {A: 1}, packages: {p: {tree: t}}}}"
    assert config.problem(base, f"stages: {{a: {{{overlay}}}}}").startswith(f"overlay1.yaml:{message}")


@pytest.mark.parametrize("users", [0, 1, 150])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("instal: x", "3:17: unknown key 'instal' in fragment 'f'. Did you mean 'install'?"),
        ("timeout: soon", "3:26: 'soon' is not a duration"),
        ("tests: {t: {runner: gtest, path: p, retrys: 1}}", "3:53: unknown key 'retrys' in fragment 'f'."),
        ("env+: {A: 1}", "3:17: 'env+' appends to a list"),
        ("extends: absent", "3:26: unknown fragment 'absent'. Define it under the top-level 'fragments'."),
        ("extends: f", "3:26: the fragments are circular: f -> f"),
    ],
)
def test_a_mistake_in_a_fragment_is_reported_once_however_many_stages_extend_it(config, keys, message, users):
    stages = "".join(f", s{number}: {{extends: f, run: x}}" for number in range(users))
    problem = config.problem(f"fragments: {{f: {{{keys}}}}}\nstages: {{a: {{run: x}}{stages}}}")
    assert problem.startswith(f"ci.yaml:{message}")


def test_a_fragment_that_is_wrong_only_for_some_stages_names_them(config):
    problem = config.problem("""
        fragments: {f: {run: x, agent: "${ARCH}"}}
        stages: {right: {extends: f, matrix: {ARCH: a}}, b: {extends: f}, c: {extends: f}}
    """)
    assert problem.startswith("ci.yaml:3:32: ")
    assert "in fragment 'f' of stage 'b' and 1 more" in problem


def test_a_mistake_in_the_defaults_is_not_repeated_for_a_stage_that_appends_to_them(config):
    problem = config.problem("""
        defaults: {image: debian, container: {mounts: wrong}}
        stages: {a: {run: x, container: {mounts+: {source: /c, target: /c}}}}
    """)
    assert "'mounts' in defaults must be a mapping" in problem


def test_an_unused_fragment_may_be_incomplete(config):
    assert config.load("""
        fragments:
          f:
            tests: {t: {timeout: 1h}, gone: null}
            packages: {p: {files: x}}
            benchmarks: {b: {format: regex, run: x}}
            needs: elsewhere
            agent: ${ARCH}
            matrix: {ARCH: null}
        stages: {a: {run: x}}
    """).stages


@pytest.mark.parametrize(
    ("fragments", "extends", "message"),
    [
        ("{build: {run: x, packages: {p: x}}}", "biuld", "4:23: unknown fragment 'biuld'. Did you mean 'build'?"),
        ("{f: {extends: g, packages: {p: x}}, g: {extends: f}}", "f", "3:61: the fragments are circular: f -> g -> f"),
        ("{f: {packages: {p: x}}}", "{f: x}", "4:23: 'extends' takes the name of a fragment, or a list of them"),
        ("{f: null, g: {packages: {p: x}}}", "f", "4:23: the fragment 'f' has no value"),
        ("{f: make, g: {packages: {p: x}}}", "f", "3:16: fragment 'f' must be a mapping"),
        ("{'f g': {packages: {p: x}, matrix: {N: 1}, run: x}}", "f g", "3:13: 'f g' is not a name"),
        ("[f]", "f", "3:12: 'fragments' must be a mapping"),
    ],
)
def test_a_fragment_that_cannot_be_had_is_one_problem_without_echoes(config, fragments, extends, message):
    stages = f"{{a: {{extends: {extends}, agent: '${{N}}'}}, b: {{run: x, install: p}}}}"
    assert config.problem(f"fragments: {fragments}\nstages: {stages}").startswith(f"ci.yaml:{message}")


def test_fragments_that_each_extend_all_before_them_are_merged_once_each(config):
    names = [f"f{number}" for number in range(200)]
    fragments = [f"{name}: {{run+: {name}, extends: [{', '.join(names[:at])}]}}" for at, name in enumerate(names)]
    text = f"fragments: {{{', '.join(reversed(fragments))}}}\nstages: {{a: {{extends: f199}}}}"

    assert config.load(text).stages["a"].run == names
    assert "limit of 200 fragments" in config.problem(text, "fragments: {more: {}}")


def test_what_the_stages_take_from_fragments_is_limited(config):
    stages = ", ".join(f"s{number}: {{extends: f}}" for number in range(200))
    problem = config.problem(f"fragments: {{f: {{run: {'x' * 100_000}}}}}\nstages: {{{stages}}}")
    assert "with their fragments, the stages are over the limit of" in problem
