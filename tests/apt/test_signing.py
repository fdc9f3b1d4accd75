"""Keys as people export and save them, with real gpg."""

import codecs
import os
from pathlib import Path

import pytest

from ci_lib.apt.signing import Signer
from ci_lib.errors import ConfigurationFault, SetupFault
from tests.support.apt import make_key
from tests.support.parts import require_program

LAST_YEAR = ("--faked-system-time", "20200101T000000")


def test_a_key_that_was_saved_on_windows_signs(secret_key):
    signer = Signer.load(codecs.BOM_UTF8 + secret_key.replace(b"\n", b"\r\n"))

    assert Signer.load(secret_key).verified_text(signer.sign(b"Suite: stable\n")) == b"Suite: stable\n"


def test_only_the_signed_text_is_believed(secret_key):
    signer = Signer.load(secret_key)
    signed = signer.sign(b"Suite: stable\n")
    by_a_stranger = Signer.load(make_key("stranger")).sign(b"Suite: evil\n")

    assert signer.verified_text(b"Suite: evil\n\n" + signed + b"Suite: evil\n") == b"Suite: stable\n"
    assert signer.verified_text(signed.replace(b"stable", b"evil")) is None
    assert signer.verified_text(by_a_stranger) is None
    for both in signed + by_a_stranger, by_a_stranger + signed:
        assert signer.verified_text(both) in (None, b"Suite: stable\n")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda key: b"", "cannot use the signing key"),
        (lambda key: key[:200], "cannot use the signing key"),
        (lambda key: Signer.load(key).public_keys, "holds no secret key"),
        (lambda key: make_key(expiry="1d", options=LAST_YEAR), "has expired"),
        (lambda key: make_key(passphrase="secret"), "cannot use the signing key.*passphrase"),
    ],
    ids=["empty", "cut short", "public", "expired", "passphrase"],
)
def test_a_key_that_cannot_sign_is_refused_with_the_reason(secret_key, make, problem):
    with pytest.raises(ConfigurationFault, match=problem):
        Signer.load(make(secret_key))


def test_a_machine_without_gpg_is_told_to_install_it(secret_key, tmp_path, monkeypatch):
    (tmp_path / "sh").symlink_to(require_program("sh"))
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(SetupFault, match="Install gpg"):
        Signer.load(secret_key)


def test_no_keyring_outlasts_its_call(secret_key, tmp_path, monkeypatch):
    keyrings = tmp_path / "keyrings"
    (tmp_path / "gpg").write_text(f'#!/bin/sh\necho "$GNUPGHOME" >> {keyrings}\nexec {require_program("gpg")} "$@"\n')
    (tmp_path / "gpg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    Signer.load(secret_key)

    assert {Path(keyring).exists() for keyring in keyrings.read_text().split()} == {False}
