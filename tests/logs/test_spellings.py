"""A secret is masked as real writers spell it."""

import base64
import json
import subprocess
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import pytest

from ci_lib.logs.masking import Masker
from ci_lib.logs.spellings import spellings_of

SECRET = "zq7 <é>&'\"/+$\\~?>zq7-41c9e07b5d"
LINES = "zq7\r\nshort\r\nzq7 & a longer line"


def masked(secret, data):
    return b"".join(Masker(spellings_of(secret.encode())).stream([data]))


def printed_by_bash(script, secret):
    return subprocess.check_output(
        ["bash", "-c", script], env={"S": secret, "LC_ALL": "C.UTF-8"}, stderr=subprocess.STDOUT
    )


def xml_of(secret):
    element = ElementTree.Element("failure", message=secret)
    element.text = secret
    return ElementTree.tostring(element)


@pytest.mark.parametrize("secret", [SECRET, LINES], ids=["one line", "several"])
def test_xml_json_and_urls_hide_the_secret_and_still_parse(secret):
    element = ElementTree.fromstring(masked(secret, xml_of(secret)))
    assert (element.get("message"), element.text) == ("****", "****")
    assert json.loads(masked(secret, json.dumps([secret]).replace("/", r"\/").encode())) == ["****"]
    assert masked(secret, f"{quote(secret)}?{urlencode({'t': secret})} {secret!r}".encode()) == b"****?t=**** '****'"


def test_a_secret_is_masked_as_bash_quotes_it():
    output = printed_by_bash('declare -p S; printf \'%q\\n\' "$S"; set -x; : "$S"', SECRET)
    assert masked(SECRET, output) == b"declare -x S=\"****\"\n****\n+ : '****'\n"


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_base64_is_masked_whatever_comes_before_the_secret(user, encode):
    before, _, after = masked(SECRET, encode(f"{user}{SECRET}\n".encode())).partition(b"****")
    assert len(before) <= len(user) + 2 and len(after) <= 5


def test_base64_that_is_wrapped_into_lines_is_masked():
    assert masked(SECRET * 4, printed_by_bash('printf %s "$S" | base64', SECRET * 4)) == b"****\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    ("secret", "shown"), [("pw1", "pw1"), ("пароль-zq7", "пароль-zq7"), ("zq7-41c9e07b", "zq7\x1b[1m-41c9e07b")]
)
def test_utf_16_is_masked_and_stays_utf_16(encoding, secret, shown):
    before, hidden, after = masked(secret, f"é {shown} ü\r\n".encode(encoding)).decode(encoding).split(" ")
    assert (before, after) == ("é", "ü\r\n")
    assert set(hidden) <= {"*", "\u2a2a"}


def test_each_long_line_of_a_large_secret_file_is_masked():
    lines = [f"zq7-{number * 7919:060}" for number in range(2000)]
    assert masked("\n".join(lines), f"{lines[1234]} ok".encode()) == b"**** ok"
