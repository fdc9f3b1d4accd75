"""An `env` value that names its own variable extends what the stage inherits."""

from tests.support.machine import succeeded

STAGE = {
    "env": {
        "KIT": "kit",
        "PATH": "$PWD/$KIT:$PATH",
        "LDFLAGS": "$LDFLAGS -Wl,-rpath,$ORIGIN,$$KIT",
        "COMMAND": "echo $HOME",
    },
    "run": 'kit-cc | cat; echo "[$LDFLAGS] [$COMMAND]"',
}


def test_a_value_extends_the_hosts_variable_and_other_values_stay_text(project, monkeypatch):
    monkeypatch.setenv("LDFLAGS", "-s")
    project.write("kit/kit-cc", "#!/bin/sh", 0o755)
    succeeded(project.configure({"build": STAGE}).run(runtime="host"))
    assert "[-s -Wl,-rpath,$ORIGIN,$$KIT] [echo $HOME]" in project.log("build")


def test_in_a_container_it_extends_the_images_variable(project, image, monkeypatch):
    monkeypatch.setenv("LDFLAGS", "-s")
    project.write("kit/kit-cc", "#!/bin/sh", 0o755)
    succeeded(project.configure({"build": {**STAGE, "image": image}}).run())
    assert "[ -Wl,-rpath,$ORIGIN,$$KIT] [echo $HOME]" in project.log("build")


def test_a_value_extends_a_parameter_of_its_name(project):
    stage = {"env": {"FLAGS": "$FLAGS -g"}, "run": 'test "$FLAGS" = "-O2 -g"'}
    succeeded(project.configure({"build": stage}, parameters={"FLAGS": {"type": "string", "default": "-O2"}}).run())


def test_the_inherited_part_of_a_value_counts_in_a_cache_key_on_the_host(project, monkeypatch):
    project.configure({"build": {"env": {"MODE": "$MODE fast"}, "run": 'echo "$MODE"', "cache": True}}).commit()
    seen = []
    for value in "a", "a", "b":
        monkeypatch.setenv("MODE", value)
        seen.append(project.run(runtime="host").stages["build"].status)
    assert seen == ["passed", "cached", "passed"]


def test_extending_an_unset_search_path_does_not_add_the_working_directory(project):
    env = {"FRONT": "/kit:$FRONT", "BACK": "$BACK:/kit"}
    stage = {"env": env, "run": 'test "$FRONT $BACK" = "/kit /kit"'}
    assert project.configure({"test": stage}).run().status == "passed"
