import pytest

from ci_lib import ConfigError


def test_problems_of_every_kind_are_reported_together_with_line_and_column(project):
    project.write(
        "ci.yaml",
        """
        version: 1
        name: project
        parameters:
          FULL: {type: boolean}
        schedules:
          - cron: 61 * * * *
          - {cron: "@daily", parameters: {FUL: true}}
        stages:
          build:
            run: make
            run: make all
            needs: test
            agent: a &&
          test:
            run: ctest
            instal: tests
            needs: [build, lint]
            when: FUL
            timeout: ${LIMIT}
        """,
    )
    check = project.cli("check")
    expected = [
        "ci.yaml:6:11: bad cron line '61 * * * *': the minute runs from 0 to 59",
        "ci.yaml:7:35: unknown parameter 'FUL' in schedules. Did you mean 'FULL'?",
        "ci.yaml:11:5: duplicate key 'run'; it is also on line 10",
        "ci.yaml:12:12: stages wait for each other in a cycle: build -> test -> build",
        "ci.yaml:13:12: bad label expression 'a &&'",
        "ci.yaml:16:5: unknown key 'instal' in stage 'test'. Did you mean 'install'?",
        "ci.yaml:17:20: unknown stage 'lint'",
        "ci.yaml:18:11: unknown name 'FUL' in stage 'test'. Did you mean 'FULL'?",
        "ci.yaml:19:14: unknown name 'LIMIT'",
    ]
    assert check.returncode == 2
    assert [line[: len(start)] for line, start in zip(check.stdout.splitlines(), expected, strict=False)] == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("gpu: {vendor: amd, arc: x}", "unknown key 'arc' in stage 'a'. Did you mean 'arch'?"),
        ("gpu: intel", "not one of amd, nvidia, other"),
        ("gpu: other", "needs 'check'"),
        ("gpu: {vendor: amd, count: 0}", "a number from 1 to 999"),
        ("timeout: 30", "write one like 90s"),
        ("timeut: null", "Did you mean 'timeout'?"),
        ("allow_failure: maybe", "must be true or false"),
        ("env: {A: {when: tag, then: 1, els: 2}}", "Did you mean 'else'?"),
        ("env: {A: {when: tag, then: 1, else_: 2}}", "Did you mean 'else'?"),
        ("env: {A: [1]}", "must be text, not a list"),
        ("env: {A-B: 1}", "not a variable name"),
        ("env: {CI_STAGE: 1}", "sets CI_STAGE itself"),
        ('env: {A: "${HOME}/bin"}', "write $${ for a literal"),
        ('env: {A: "${OPEN"}', "unknown name '${OPEN'"),
        ('env: {A: "\\0"}', "NUL"),
        ("artifacts: ../out", "not a path inside the checkout"),
        ("artifacts: /tmp/out", "not a path inside the checkout"),
        ("artifacts: '*.{log,txt}'", "write one glob for each"),
        ("fail_on: '('", "bad regular expression"),
        ("fail_on: 'error|'", "matches every line"),
        ("install: tests", "unknown package 'tests'"),
        ("needs: a", "cycle: a -> a"),
        ("packages: {p: []}", "is empty"),
        ("packages: {p: {tree: out, version: one}}", "not a Debian version"),
        ("packages: {p: }", "'p' in packages has no value"),
        ("secrets: {TOKEN: }", "'TOKEN' in secrets has no value"),
        ("secrets: {PATH: id}", "would replace a variable"),
        ("secrets: {T: {id: x, kind: password}}, env: {T_USER: me}", "T_USER is set by something else"),
        ("matrix: {A: [1], B: }", "'B' in matrix has no value"),
        ("matrix: {A: []}", "is empty"),
        ("matrix: {A: [a b, a/b]}", "would both be named 'a.a-b'"),
        ("matrix: {branch: [x]}", "already has a meaning"),
        ("matrix: {T: [1h, soon]}, timeout: '${T}'", "'soon' is not a duration"),
        ("matrix: [{A: 1}, {B: 2}], secrets: {T: 'id-${A}'}", "uses A, which some cells lack"),
        ("container: {mounts: {source: /a, target: b}}", "not an absolute path"),
        ("container: {shm_size: big}", "not a size"),
        ("image: 'two words'", "not an image's name or reference"),
    ],
)
def test_a_wrong_value_in_a_stage_gives_one_message_on_its_line(config, keys, message):
    problem = config.problem(f"stages:\n  a: {{run: x, {keys}}}")
    assert problem.startswith("ci.yaml:4:") and message in problem


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("parameters: {A: {type: bool}}", "'boolean', 'choice' or 'string'"),
        ("parameters: {A: {default: x}}", "missing key 'type'"),
        ("parameters: {A: }", "'A' in parameters has no value"),
        ("parameters: {A: {type: choice}}", "go together"),
        ("parameters: {A: {type: choice, choices: [6.10], default: 6.1}}", "not one of the choices: 6.10"),
        ("parameters: {A: {type: boolean, default: maybe}}", "neither true nor false"),
        ("parameters: {A: {type: string}, a: {type: string}}", "ignores case"),
        ("parameters: {workspace: {type: string}}", "would replace a variable"),
        ("images: {i: {ref: a, dockerfile: b}}", "either 'ref' or 'dockerfile'"),
        ("images: {i: {ref: '${NO}'}}", "unknown name 'NO' in image 'i'"),
        ("defaults: {agent: '${NO}'}", "unknown name 'NO' in defaults"),
        ("defaults: {when: tag}", "unknown key 'when' in defaults"),
        ("jenkins: {agent: a b}", "bad label expression"),
        ("jenkins: {keep: {builds: 0}}", "greater than or equal to 1"),
        ("schedules: {cron: daily}", "five fields"),
        ("shedules: []", "Did you mean 'schedules'?"),
    ],
)
def test_a_wrong_value_outside_the_stages_gives_one_message_on_its_line(config, keys, message):
    problem = config.problem(keys + "\nstages: {a: {run: x}, b: {run: x}}")
    assert problem.startswith("ci.yaml:3:") and message in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "missing key 'stages'"),
        ("stages: {}", "there are no stages"),
        ("stages: [a]", "must be a mapping, not a list"),
        ("stages: {a: {agent: x}}", "has nothing to do"),
        ("stages: {a: {rum: x}}", "Did you mean 'run'?"),
        ("stages: {a: {run: ' '}}", "it is empty"),
        ("stages: {a: {run: [echo a: b]}}", "Put quotes around text that holds ': '"),
        ("stages:\n  a:\n  b: {run: x, needs: a}", "ci.yaml:4:3: 'a' in stages has no value"),
        *((f"stages: {{{name}: {{run: x}}}}", "reserved") for name in ("plan", "report", "failFast")),
        ("images: {rocm: a}\nstages: {a: {run: x, image: rocn}}", "Did you mean 'rocm'?"),
        ("stages: {a: {run: x, packages: {p: x}}, b: {run: x, packages: {p: x}}}", "makes a package 'p' too"),
        ("stages: {a: {run: x, packages: {p: /x}}, b: {run: x, install: p}}", "not a path inside"),
        ("parameters: {P: {type: string}}\nstages: {a: {run: x, needs: '${P}'}}", "cannot use a parameter"),
        ("parameters: {P: {type: string}}\nstages: {a: {run: x, matrix: {P: 1}}}", "both a parameter and an axis"),
        ("parameters: {P: {type: choice, choices: [a, b c]}}\nstages: {a: {run: x, agent: '${P}'}}", "'b c'"),
        (
            "stages: {a: {run: x, matrix: [{A: 1}, {B: 2}], needs: 'b.${A}'}, b: {run: x, matrix: {A: 1}}}",
            "uses A, which some cells lack",
        ),
        ("stages: {a: {run: x, matrix: {A: [1, 2, 3]}, needs: a}}", "cycle: a.1 -> a.1"),
        ("stages: {a: {run: x, matrix: {A: [1, 2]}, needs: 'b.${A}'}}", "unknown stage 'b'"),
    ],
)
def test_one_problem_has_no_echoes(config, text, message):
    assert message in config.problem(text)


@pytest.mark.parametrize(("start", "message"), [("", "missing key 'version'"), ("version: 2\n", "reads version 1")])
def test_the_version_is_required(config, start, message):
    with pytest.raises(ConfigError, match=message):
        config.load_raw(start + "name: p\nstages: {a: {run: x}}")


@pytest.mark.parametrize("label", ["a && (b || !c)", '"two words" && x', "a->b", "gpu-07.example", "(a -> b) -> c"])
def test_a_good_label_is_kept(config, label):
    assert config.load(f"stages: {{a: {{run: x, agent: '{label}'}}}}").stages["a"].agent == label


@pytest.mark.parametrize("label", ["a & b", "a and b", "(a", "a)", "a ||", "()", '"a', "!!a", "a -> b -> c", "a, b"])
def test_a_label_that_would_queue_for_ever_is_refused(config, label):
    assert "bad label expression" in config.problem(f"stages: {{a: {{run: x, agent: '{label}'}}}}")


@pytest.mark.parametrize("cron", ["H H * * *", "H/15 0-6 1,15 * 0-7", "H(0-29)/10 */2 * * *", "@midnight"])
def test_a_good_cron_line_is_kept(config, cron):
    assert config.load(f"schedules: {{cron: '{cron}'}}\nstages: {{a: {{run: x}}}}").schedules[0].cron == cron


@pytest.mark.parametrize(
    "cron", ["* * * *", "0 24 * * *", "0 0 0 * *", "0 0 * * MON", "5-1 * * * *", "*/0 * * * *", "H/61 * * * *"]
)
def test_a_cron_line_that_jenkins_would_reject_is_refused(config, cron):
    assert "bad cron line" in config.problem(f"schedules: {{cron: '{cron}'}}\nstages: {{a: {{run: x}}}}")
