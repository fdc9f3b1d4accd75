"""Who gets the login, and what each kind of trouble is called."""

import socket

import pytest

from ci_lib.errors import ServiceFault, UsageError
from ci_lib.jenkins.client import connection, open_build
from ci_lib.jenkins.client.connection import Connection
from ci_lib.jenkins.client.login import Login, SafeUrl
from tests.support.rest import FakeJenkins
from tests.support.rest.replies import Reply
from tests.support.rest.server import PASSWORD, TOKEN
from tests.support.rest.state import Run


@pytest.fixture
def other():
    with FakeJenkins() as server:
        yield server


@pytest.fixture
def build(fake_jenkins):
    return open_build(fake_jenkins.add("lib", Run(artifacts={"file": b"own"})))


def redirect(url, status=302):
    return lambda _: Reply(status, headers={"Location": url, "Set-Cookie": "JSESSIONID=1; Path=/"})


def logins(requests):
    return [value for request in requests for value in map(request.headers.get, ("Authorization", "Cookie")) if value]


@pytest.mark.parametrize(
    ("url", "covered"),
    [
        ("https://CI.example:443/jenkins/job/a", True),
        ("https://ci.example/jenkins", True),
        ("http://ci.example/jenkins/", False),
        ("https://ci.example:8443/jenkins/", False),
        ("https://ci.example/jenkins2/", False),
        ("https://ci.example/jenkins/../wiki/", False),
        ("https://ci.example/jenkins/%2e%2e/wiki/", False),
        ("https://ci.example/jenkins/..;/wiki/", False),
        ("https://ci.example.other.example/jenkins/", False),
        ("https://ci.example@other.example/jenkins/", False),
        ("https://other.example\\@ci.example/jenkins/", False),
    ],
)
def test_the_login_is_for_one_scheme_host_port_and_path(url, covered):
    assert Login(SafeUrl.of("https://ci.example/jenkins/"), "user", "token").covers(url) is covered


def test_another_server_is_asked_anonymously_and_its_refusal_says_so(fake_jenkins, other, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    build = open_build(other.add("lib", Run(artifacts={"file": b"text"})).replace("://", "://name:word@"))
    with pytest.raises(UsageError, match=f"403.*anonymously.*JENKINS_URL, which is {fake_jenkins.url}"):
        build.read_artifact("file", 10)
    other.public = True
    assert build.read_artifact("file", 10) == b"text"
    assert not logins(other.requests)


def test_a_redirect_to_a_store_takes_neither_login_nor_cookie(fake_jenkins, build, other):
    other.public = True
    fake_jenkins.inject("/file", redirect(other.add("x", Run(artifacts={"f": b"stored"})) + "artifact/f?sig=1"))
    assert build.read_artifact("file", 10) == b"stored"
    assert not logins(other.requests)


def test_a_redirect_out_of_the_context_path_drops_the_login_and_one_back_has_it(fake_jenkins, build):
    fake_jenkins.inject("/file", redirect("/elsewhere"))
    fake_jenkins.inject("/elsewhere", redirect(build.url + "artifact/file"))
    assert build.read_artifact("file", 10) == b"own"
    assert [bool(logins([request])) for request in fake_jenkins.requests] == [True, False, True]


@pytest.mark.parametrize("trouble", [403, 503, lambda _: Reply(body=b"abc", cut=1)])
def test_a_signed_address_is_in_no_message(fake_jenkins, build, other, trouble):
    fake_jenkins.inject("/file", redirect(other.url + "blob?signature=s3cret"), times=99)
    other.inject("blob", trouble, times=99)
    with pytest.raises((UsageError, ServiceFault), match="blob") as caught:
        build.read_artifact("file", 10)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"JENKINS_TOKEN": "wrong-s3cret"}, "401.*does not accept JENKINS_USER and JENKINS_TOKEN"),
        ({"JENKINS_TOKEN": "", "JENKINS_USER": ""}, "403.*Set JENKINS_USER"),
        ({"JENKINS_TOKEN": "s3cret", "JENKINS_USER": ""}, "JENKINS_USER is not set"),
        ({"JENKINS_URL": ""}, "anonymously.*is not set"),
        ({"JENKINS_URL": "jenkins"}, "must look like"),
        ({"JENKINS_URL": "http://me:s3cret@127.0.0.1/"}, "holds a login"),
    ],
)
def test_a_wrong_login_is_a_usage_error(build, monkeypatch, variables, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=message) as caught:
        open_build(build.url).state()
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("trouble", "kind", "message"),
    [
        (503, ServiceFault, "503 Service Unavailable"),
        (404, UsageError, "there is no build"),
        (lambda _: Reply(body=b"<html>"), ServiceFault, "does not answer as Jenkins does"),
        (lambda _: Reply(400, headers={"X-Error": f"bad {TOKEN}"}), UsageError, r"bad \*\*\*\*"),
        (redirect("json"), ServiceFault, "redirects without end"),
        (redirect("mailto:someone"), ServiceFault, "no HTTP address"),
        (redirect("http://["), ServiceFault, "no HTTP address"),
        (redirect("/jenkins/securityRealm/commenceLogin?from=x"), UsageError, "wants a login"),
    ],
)
def test_trouble_is_named(fake_jenkins, build, trouble, kind, message):
    fake_jenkins.inject("api/json", trouble, times=99)
    with pytest.raises(kind, match=message):
        build.state()


def test_a_read_is_tried_again(fake_jenkins, build):
    fake_jenkins.inject("api/json", 502, times=2)
    assert build.state().result == "SUCCESS"


@pytest.mark.parametrize(("listens", "message"), [(True, "timed out"), (False, "Connection refused")])
def test_a_silent_or_absent_server_is_a_fault(fake_jenkins, monkeypatch, listens, message):
    monkeypatch.setattr(connection, "TIMEOUT", (10, 0.02))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        with pytest.raises(ServiceFault, match=message):
            open_build(f"http://127.0.0.1:{port.getsockname()[1]}/job/lib/")


def test_a_password_gets_a_crumb_and_a_new_one_when_its_session_has_ended(fake_jenkins, build, monkeypatch):
    monkeypatch.setenv("JENKINS_TOKEN", PASSWORD)
    server = Connection.configured()
    assert server.post("job/lib/build").status_code == 201
    fake_jenkins.crumbs.clear()
    assert server.post("job/lib/build").status_code == 201
    assert [request.method for request in fake_jenkins.requests] == ["GET", "POST", "POST", "GET", "POST"]


def test_a_server_may_issue_no_crumbs(fake_jenkins, build):
    fake_jenkins.crumbs = None
    assert build.connection.post("job/lib/build").status_code == 201


@pytest.mark.parametrize(
    ("trouble", "kind", "message"),
    [(503, ServiceFault, "not sent again"), (redirect("/new/", 301), UsageError, "has moved")],
)
def test_a_write_is_sent_once(fake_jenkins, build, trouble, kind, message):
    fake_jenkins.inject("/build", trouble)
    with pytest.raises(kind, match=message):
        build.connection.post("job/lib/build")
    assert [request.method for request in fake_jenkins.requests] == ["GET", "POST"]
