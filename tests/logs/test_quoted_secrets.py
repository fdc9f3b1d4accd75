"""Secrets in the output that ci-lib quotes in its own messages."""

from tests.support.farm import make_job
from tests.support.github import TOKEN

SECRET = "tok-7f3a9c1e5b8d2046"


def test_github_and_the_webhook_hear_no_secret(project, github):
    script = "echo \"refused $KEY\" | grep --color=always -E '[0-9]{3}'"
    stages = {"upload": {"run": script, "fail_on": "refused", "secrets": {"KEY": "key"}}}
    settings = {"repository": "owner/project", "credentials": "github", "api": github.url, "status": True}
    project.configure(stages, github=settings, notify={"webhook": "hook"})
    credentials = {"github": TOKEN, "hook": f"{github.url}/hook/secret-part", "key": SECRET}

    job = make_job(project, credentials=credentials)

    build = job.build()

    assert SECRET not in build.log
    (message,) = github.messages
    assert "refused ****" in message
    assert SECRET not in repr(vars(github))
