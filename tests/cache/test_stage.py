"""The `cache` key, through whole runs."""

import random

import pytest

from tests.support.project import statuses

MAKE = 'mkdir -p tree/opt; { ls -l main.c | cut -c4; cat main.c; echo "$FLAGS ${NOTE-unseen} $LEVEL"; } > tree/opt/made'
PARAMETERS = {"FLAGS": {"type": "string"}, "NOTE": {"type": "string"}}


def pipeline(**build_keys):
    """Return a cached stage that packs what it saw, and a stage that shows that package as its artifact."""
    build = {
        "run": [MAKE, "date +%N > stamp"],
        "packages": {"lib": {"tree": "tree"}},
        "cache": {"ignore": ["*.md", "ci.yaml"], "parameters": "FLAGS"},
    }
    use = {"install": "lib", "run": 'cp "$CI_PREFIX/opt/made" seen', "artifacts": "seen"}
    return {"build": build | build_keys, "use": use}


@pytest.fixture
def built(project):
    """A project that has been run once, so that the store has its stage `build`."""
    project.write("main.c", "one\n")
    project.configure(pipeline(outputs="stamp"), parameters=PARAMETERS).commit()
    assert project.run().stages["build"].status == "passed"
    return project


def test_a_hit_restores_packages_and_outputs_into_the_runs_folder(built):
    first = built.result()["stages"]["build"]

    done = built.cli("run")

    second = built.result()["stages"]["build"]
    assert (done.returncode, statuses(built.result())) == (0, {"build": "cached", "use": "passed"})
    assert (second["packages"], second["outputs"]) == (first["packages"], first["outputs"])
    assert (built.latest / second["packages"]["lib"][0]["path"]).is_file()
    assert "step 1" not in built.log("build")
    assert built.run(use_cache=False).stages["build"].status == "passed"


def test_a_parameter_outside_the_key_is_not_seen_even_in_the_environment(built, monkeypatch):
    monkeypatch.setenv("NOTE", "as Jenkins sets it")

    run = built.run(parameters={"NOTE": "x", "FLAGS": "-g"})

    assert "-g unseen" in (run.folder / "artifacts/use/seen").read_text()


def test_plan_says_what_is_cached_and_why_not(built):
    assert "cached" in built.cli("plan").stdout.splitlines()[1]

    built.write("main.c", "two\n")

    reason = "not cached: changed since the last stored pass: the source files, the variable FLAGS"
    assert reason in built.cli("plan", "-p", "FLAGS=-g").stdout


def test_only_a_pass_is_stored_and_benchmarks_never_are(project):
    benchmark = {"format": "ckprofiler", "run": "echo 'Best Perf: 1 ms, 1 TFlops, 1 GB/s, k'"}
    stages = {"bad": {"run": "exit 1", "cache": True}, "perf": {"benchmarks": {"b": benchmark}, "cache": True}}
    project.configure(stages).run()

    assert statuses(project.run()) == {"bad": "failed", "perf": "passed"}


def test_a_stage_is_keyed_by_what_it_takes(project):
    stages = pipeline()
    stages["use"]["cache"] = {"paths": "other"}
    project.write("other", "")
    project.write("main.c", "one\n")
    project.configure(stages, parameters=PARAMETERS).run()
    assert statuses(project.run()) == {"build": "cached", "use": "cached"}

    project.write("main.c", "two\n")

    assert statuses(project.run()) == {"build": "passed", "use": "passed"}
    assert "the package lib" in project.log("use")


def test_a_damaged_entry_is_rebuilt(built, tmp_path):
    (deb,) = built.result()["stages"]["build"]["packages"]["lib"]
    (blob,) = (tmp_path / "home").rglob(deb["sha256"])
    blob.unlink()
    blob.write_bytes(b"x" * deb["size"])

    assert [built.run().stages["build"].status for _ in range(2)] == ["passed", "cached"]


def test_a_store_that_is_down_costs_the_cache_and_not_the_run(project, monkeypatch):
    for name, value in {"CI_LIB_STORE_USER": "a", "CI_LIB_STORE_PASSWORD": "b", "AWS_MAX_ATTEMPTS": "1"}.items():
        monkeypatch.setenv(name, value)
    project.write("main.c", "")
    project.configure(pipeline(), parameters=PARAMETERS, store={"url": "s3://ci", "endpoint": "http://127.0.0.1:1"})

    done = project.cli("run")

    assert done.returncode == 0
    assert "not cached: the store cannot be read" in done.stdout
    assert "Warning: build passed, but was not stored" in done.stdout


@pytest.mark.parametrize("seed", range(2))
def test_a_hit_gives_what_a_build_would_and_comes_whenever_it_could(project, seed):
    dice, known = random.Random(seed), set()
    state = dict.fromkeys(["source", "mode", "flags", "level", "script", "note", "docs"], 0)
    for _ in range(30):
        state[dice.choice(list(state))] ^= 1
        project.write("main.c", f"{state['source']}\n", 0o755 if state["mode"] else 0o644)
        project.write("a.md", str(state["docs"]))
        script = [MAKE, f"echo {state['script']} >> tree/opt/made"]
        project.configure(pipeline(run=script, env={"LEVEL": state["level"]}), parameters=PARAMETERS)
        if dice.random() < 0.3:
            project.commit()

        run = project.run(parameters={"FLAGS": str(state["flags"]), "NOTE": str(state["note"])})

        expected = "{}\n{source}\n{flags} unseen {level}\n{script}\n".format("-x"[state["mode"]], **state)
        assert (run.folder / "artifacts/use/seen").read_text() == expected
        assert run.stages["build"].status == ("cached" if expected in known else "passed")
        known.add(expected)
