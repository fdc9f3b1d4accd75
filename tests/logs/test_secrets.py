import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from xml.sax.saxutils import escape

import pytest

from ci_lib.errors import UsageError
from tests.support.project import statuses, wait_until

# Every secret has this text in it.
MARK = "zq7"
KINDS = {
    "TOKEN": "token-id",
    "LOGIN": {"id": "login-id", "kind": "password"},
    "CONFIG": {"id": "config-id", "kind": "file"},
    "KEY": {"id": "key-id", "kind": "ssh_key"},
}
LEAKS = """
set -x
echo "token $TOKEN login $LOGIN_USER:$LOGIN key of $KEY_USER"
set +x
printf %s "${TOKEN:0:6}"; sleep 0.2; echo "${TOKEN:6}"
cat "$CONFIG"; sed -n 2p "$KEY"; stat -c 'mode %a' "$KEY"
env > env.txt; cat "$KEY" > "key-$TOKEN.txt"
echo "<testsuite><testcase name='$TOKEN'><failure/></testcase></testsuite>" > r.xml
touch "$BOARD/ready"; until [ -e "$BOARD/go" ]; do sleep 0.05; done
"""


@pytest.fixture(autouse=True)
def secrets(tmp_path, monkeypatch):
    (tmp_path / "config").write_text(f"password = {MARK}-config\n")
    (tmp_path / "key").write_text(f"-----BEGIN KEY-----\n{MARK}-key-line\n-----END KEY-----\n")
    values = {"TOKEN": f"{MARK}-token-value", "LOGIN": f"{MARK}'s $pass", "LOGIN_USER": "login", "KEY_USER": "keyuser"}
    for name, value in {**values, "CONFIG": tmp_path / "config", "KEY": tmp_path / "key"}.items():
        monkeypatch.setenv(name, str(value))


def command_lines_with(text):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            command_line = path.read_bytes()
            if text.encode() in command_line:
                yield command_line


def traces(project):
    """Return the files under .ci-lib whose name or content holds a part of a secret."""
    paths = [path for path in (project.root / ".ci-lib").rglob("*") if path.is_file()]
    return [path for path in paths if MARK in path.name or MARK.encode() in path.read_bytes()]


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_secrets_of_each_kind_reach_their_stage_and_leave_no_trace(project, tmp_path, runtime, request):
    image = request.getfixturevalue("image") if runtime == "docker" else None
    board = tmp_path / "board"
    board.mkdir()
    stages = {
        "uses": {"secrets": KINDS, "run": LEAKS, "artifacts": "*.txt", "junit": "r.xml", "env": {"BOARD": str(board)}},
        "other": {"run": '[ -z "$TOKEN$LOGIN$LOGIN_USER$CONFIG$KEY$KEY_USER" ]'},
    }
    container = {"network": "none", "mounts": [{"source": str(board), "target": str(board)}]}
    project.configure(stages, defaults={"image": image, "container": container})
    with (tmp_path / "shown").open("w") as shown, project.start("run", stdout=shown) as process:
        try:
            wait_until(lambda: (board / "ready").exists() or process.poll() is not None)
            assert not list(command_lines_with(f"{MARK}-token"))
        finally:
            (board / "go").touch()
    assert statuses(project.result()) == {"uses": "failed", "other": "passed"}
    assert project.result()["stages"]["uses"]["reason"] == "1 of 1 tests failed: ****"
    assert "\ntoken **** login login:**** key of keyuser\n" in project.log("uses")
    assert "\n****\n****\n****\nmode 600\n" in project.log("uses")
    assert "TOKEN=****\n" in (project.latest / "artifacts/uses/env.txt").read_text()
    assert not traces(project) and MARK not in (tmp_path / "shown").read_text()


def test_a_secret_is_masked_as_xml_json_and_urls_spell_it(project, monkeypatch):
    secret = f'{MARK}&<"é/\\'
    monkeypatch.setenv("TOKEN", secret)
    spellings = [escape(secret), escape(secret, {'"': "&quot;"}), json.dumps(secret)[1:-1], quote(secret, safe="")]
    project.write("spelt", "\n".join(spellings))
    project.configure({"t": {"secrets": {"TOKEN": "id"}, "run": "cat spelt", "artifacts": "spelt"}}).run()
    assert (project.latest / "artifacts/t/spelt").read_text().split() == ["****"] * 4
    assert not traces(project)


def test_a_message_cut_short_does_not_keep_the_start_of_a_secret(project):
    report = '<testsuite><testcase name="%0490d%s"><failure/></testcase></testsuite>'
    stages = {
        "check": {"gpu": {"vendor": "other", "check": 'printf %0290d%s 0 "$TOKEN"; false'}, "run": "true"},
        "tests": {"run": f"printf '{report}' 0 $TOKEN > r.xml", "junit": "r.xml"},
    }
    run = project.configure({name: {**keys, "secrets": {"TOKEN": "id"}} for name, keys in stages.items()}).run()
    assert run.stages["check"].reason.endswith("00****...")
    assert run.stages["tests"].tests.failures[0].endswith("00****")
    assert not traces(project)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TOKEN", "", "needs the secret 'token-id': set the variable TOKEN"),
        ("LOGIN_USER", "", "set the variable LOGIN_USER"),
        ("KEY", f"{MARK}-the-key-itself", "KEY must be the path of the secret's file"),
        ("CONFIG", "/dev/zero", "over the limit of 1 MB"),
    ],
)
def test_an_unusable_secret_stops_the_run_before_it_starts(project, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=message) as caught:
        project.configure({"t": {"secrets": KINDS, "run": "true"}}).run()
    assert MARK not in str(caught.value) and not project.latest.exists()


def test_a_stage_that_does_not_run_needs_no_secret(project, monkeypatch):
    monkeypatch.delenv("TOKEN")
    stages = {"build": {"run": "true"}, "publish": {"when": "tag", "secrets": KINDS, "run": "true"}}
    assert statuses(project.configure(stages).run()) == {"build": "passed", "publish": "skipped"}


def test_a_coloured_secret_is_in_no_file_of_the_run_and_not_on_the_console(project):
    script = r"""
        echo "refused: $TOKEN" | grep --color=always n-v | tee out.txt
        python3 -c 'import json; print(json.dumps(open("out.txt").read()))' > out.json
        echo "<testsuite><testcase name='$(sed 's/\x1b/#x1B/g' out.txt)'><failure/></testcase></testsuite>" > r.xml
    """
    keys = {"secrets": {"TOKEN": "id"}, "run": script, "artifacts": "out.*", "junit": "r.xml", "fail_on": "refused"}
    shown = project.configure({"t": keys}).cli("run").stdout
    assert project.result()["stages"]["t"]["reason"].startswith("a log line matches fail_on 'refused': refused: ****;")
    assert json.loads((project.latest / "artifacts/t/out.json").read_text()) == "refused: ****\n"
    assert not traces(project) and MARK not in shown
