"""The compiler cache as a whole run shows it."""

from tests.support.machine import succeeded
from tests.support.parts import require_program


def test_a_step_that_prints_the_remotes_address_does_not_log_its_password(project, redis, monkeypatch):
    require_program("ccache")
    monkeypatch.setenv("WHERE", redis.url)
    cache = {"tool": "ccache", "remote": {"env": "WHERE"}}
    succeeded(project.configure({"a": {"compiler_cache": cache, "run": "env | grep redis:"}}).run())
    assert redis.address in project.log("a") and redis.password[-8:] not in project.log("a")
