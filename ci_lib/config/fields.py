"""The kinds of value in a configuration, each with its check.

A duration, a size or a number stays text in the model, because it may hold a placeholder. Code that needs its value
calls `seconds_in`, `bytes_in`, `fraction_in` or `number_in` once the placeholders are filled.
"""

import re
from pathlib import PurePosixPath
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from ci_lib.config import limits, names
from ci_lib.config.cron import check_cron
from ci_lib.config.labels import check_label
from ci_lib.config.patterns import check_glob
from ci_lib.config.problems import quoted
from ci_lib.config.validators import (
    SCALAR_SCHEMA,
    ShorthandSchema,
    at_most,
    check_after_substitution,
    checked,
    matching,
    require_match,
)

T = TypeVar("T")

# A NUL cannot be passed to a program, a surrogate stands for a byte that is not UTF-8, and Groovy cannot read U+FFFF.
_FORBIDDEN_CHARACTER = re.compile("[\0\ud800-\udfff\uffff]")
_TRUE_SPELLINGS = ("true", "yes", "on", "1")
_FALSE_SPELLINGS = ("false", "no", "off", "0")

_DURATION = r"(?:(?P<hours>[0-9]{1,4})h ?)?(?:(?P<minutes>[0-9]{1,6})m ?)?(?:(?P<seconds>[0-9]{1,8})s)?"
_SECONDS_PER_UNIT = {"hours": 3600, "minutes": 60, "seconds": 1}
_SIZE = r"(?P<count>[1-9][0-9]{0,12}) ?(?:(?P<unit>[kmg])i?)?b?"
_BYTES_PER_UNIT = {None: 1, "k": 1024, "m": 1024**2, "g": 1024**3}
_SHARE = r"(?P<percent>[0-9]{1,3}(?:\.[0-9]{1,9})?) ?%|(?P<fraction>0(?:\.[0-9]{1,9})?)"
_NUMBER = r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?"
_URL_WITH_PASSWORD = r"[^/]*//[^/@]*:[^/]*@"

# The parts of host:5000/project/image:tag@sha256:digest. The first is the image's name if there is no host.
_IMAGE_HOST = r"[a-zA-Z0-9][\w.-]*(:[0-9]+)?"
_IMAGE_PATH_PART = r"/[a-z0-9][a-z0-9._-]*"
_IMAGE_TAG = r":\w[\w.-]{0,127}"
_IMAGE_DIGEST = r"@sha256:[0-9a-f]{64}"
_IMAGE_REFERENCE = f"(?a){_IMAGE_HOST}({_IMAGE_PATH_PART})*({_IMAGE_TAG})?({_IMAGE_DIGEST})?"
_IMAGE_REPOSITORY = f"(?a){_IMAGE_HOST}({_IMAGE_PATH_PART})+"


def _check_condition(condition: str) -> None:
    # Jinja is slow to import, and a stage that reads a plan without conditions does not need it.
    from ci_lib.config import conditions

    conditions.parse(condition)


def as_text(value: object) -> object:
    """Return a number or a boolean as YAML spells it, and anything else as it is.

    Numbers and booleans come only from Python callers, since a file's scalars are read as text.
    """
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, str) and _FORBIDDEN_CHARACTER.search(value):
        raise ValueError("text may hold neither a NUL character, U+FFFF nor bytes that are not UTF-8")
    return value


def as_boolean(value: str | bool) -> bool:
    spelling = str(value).lower()
    if spelling in _TRUE_SPELLINGS:
        return True
    if spelling in _FALSE_SPELLINGS:
        return False
    raise ValueError(f"{value!r} is neither true nor false")


def seconds_in(duration: str) -> int:
    """Return the seconds in a duration like "90s" or "1h 30m", which must be longer than zero."""
    seconds = 0
    match = re.fullmatch(_DURATION, duration)
    if match:
        for unit, count in match.groupdict(default="0").items():
            seconds += int(count) * _SECONDS_PER_UNIT[unit]
    if seconds == 0:
        raise ValueError(f"{duration!r} is not a duration; write one like 90s, 30m or 5h")
    return seconds


def bytes_in(size: str) -> int:
    """Return the bytes in a size like "512m" or "8g"."""
    # pydantic's ByteSize would read 8g as 8 * 10**9. Docker means 8 * 2**30 by it, and so do its users.
    match = re.fullmatch(_SIZE, size.lower())
    if match is None:
        raise ValueError(f"{size!r} is not a size; write one like 512m or 8g")
    return int(match["count"]) * _BYTES_PER_UNIT[match["unit"]]


def fraction_in(share: str) -> float:
    """Return 0.05 for both "5%" and "0.05"."""
    match = re.fullmatch(_SHARE, share)
    if match is None:
        raise ValueError(f"{share!r} is not a share; write one like 5% or 0.05")
    if match["percent"]:
        return float(match["percent"]) / 100
    return float(match["fraction"])


def number_in(text: str) -> float:
    """Return the number that `text` spells. Unlike `float`, this refuses "nan" and "inf"."""
    if not re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text!r} is not a number; write one like 75.5 or 1e-3")
    return float(text)


def check_url(url: str, *, scheme_pattern: str, example: str) -> None:
    if re.match(_URL_WITH_PASSWORD, url):
        raise ValueError("the URL holds a password, which would be committed; use 'credentials' or {env: NAME}")
    require_match(url, f"({scheme_pattern})://.+", f"a URL like {example}")


def _as_list(value: object) -> object:
    if isinstance(value, list | tuple):
        return value
    return [value]


def _check_inside_checkout(path: str) -> None:
    if not path.strip() or path.removeprefix("//").startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(
            f"{path!r} is not a path inside the checkout; write it relative to its root, or from its top after //"
        )


def _check_glob_inside_checkout(pattern: str) -> None:
    _check_inside_checkout(pattern.removeprefix("!"))
    check_glob(pattern)


def as_folder(path: str) -> str:
    """Return a folder of the checkout in its plainest spelling, in which the top itself is empty."""
    parts = PurePosixPath(path.removeprefix("//")).parts
    if "/" in parts or ".." in parts or ".git" in parts:
        raise ValueError(f"{path!r} is not a folder of the checkout; write it from the top, like projects/rpp")
    if re.search(r"[*?\[\]\\]|\$\{|^!", path.removeprefix("//")):
        raise ValueError(f"{path!r} must name one folder, without wildcards or placeholders")
    return "/".join(parts)


def _check_regex(pattern: str) -> None:
    try:
        regex = re.compile(pattern)
    except (re.error, RecursionError, OverflowError, Warning) as error:
        raise ValueError(f"bad regular expression {quoted(pattern)}: {error}") from None
    # A stray `|` or `*` makes a pattern match the empty text, and so any other. `^$` matches only the former.
    if regex.search("") and regex.search("x"):
        raise ValueError(f"{pattern!r} matches every line")


# A list, for which its only item may stand.
Many = Annotated[list[T], BeforeValidator(_as_list), ShorthandSchema(lambda list_schema: list_schema["items"])]
OneOrMore = Annotated[Many[T], Field(min_length=1)]

# Kinds of text.
Text = Annotated[str, BeforeValidator(as_text), WithJsonSchema(SCALAR_SCHEMA)]
ShortText = Annotated[Text, at_most(limits.SHORT_TEXT)]
Line = Annotated[ShortText, checked(matching(r"[^\x00-\x1f]+", "one line of text"))]
LineOrEmpty = Annotated[ShortText, checked(matching(r"[^\x00-\x1f]*", "one line of text"))]
VariableValue = Annotated[Text, at_most(limits.VARIABLE_BYTES)]
Script = Annotated[Text, checked(matching(r"(?s)\s*\S.*", "a script: it is empty"))]

# Kinds of name.
Name = Annotated[str, checked(names.check_name)]
StageName = Annotated[Name, checked(names.check_not_reserved_stage)]
Variable = Annotated[str, checked(names.check_variable)]
SecretName = Annotated[Variable, checked(names.check_not_essential_variable)]
ParameterName = Annotated[SecretName, checked(names.check_not_word_of_conditions)]

# These can hold no placeholder, and are checked at once.
Condition = Annotated[Text, checked(_check_condition)]
Cron = Annotated[Text, checked(check_cron)]
FixedLabel = Annotated[Text, checked(check_label)]
FixedDuration = Annotated[Text, checked(seconds_in)]
Folder = Annotated[ShortText, checked(matching(r"[^\x00-\x1f]*", "one line of text")), AfterValidator(as_folder)]

# These may hold placeholders. If they do, they are checked once those are filled.
Label = Annotated[Text, check_after_substitution(check_label)]
Duration = Annotated[Text, check_after_substitution(seconds_in)]
Size = Annotated[Text, check_after_substitution(bytes_in)]
Share = Annotated[Text, check_after_substitution(fraction_in)]
Number = Annotated[Text, check_after_substitution(number_in)]
Count = Annotated[Text, check_after_substitution(matching(r"[1-9][0-9]{0,2}", "a number from 1 to 999"))]
Word = Annotated[Text, check_after_substitution(matching(r"(?a)\w[\w.:+-]*", "a name without spaces"))]
Regex = Annotated[Text, check_after_substitution(_check_regex)]

AnyPath = Annotated[Text, check_after_substitution(matching(r"(?s).+", "a path"))]
AbsolutePath = Annotated[Text, check_after_substitution(matching(r"/.+", "an absolute path"))]
CheckoutPath = Annotated[Text, check_after_substitution(_check_inside_checkout)]
Glob = Annotated[Text, check_after_substitution(_check_glob_inside_checkout)]

Reference = Annotated[Text, check_after_substitution(matching(_IMAGE_REFERENCE, "an image's name or reference"))]
Repository = Annotated[
    Text, check_after_substitution(matching(_IMAGE_REPOSITORY, "a repository without a tag, like host/project/ci"))
]

DebianName = Annotated[Text, check_after_substitution(matching(r"[a-z0-9][a-z0-9.+-]+", "a Debian name"))]
DebianDependency = Annotated[Text, check_after_substitution(matching(r"[a-z0-9][ -~]*", "a Debian dependency"))]
DebianVersion = Annotated[
    Text,
    check_after_substitution(matching(r"git|[0-9][A-Za-z0-9.+~:-]*(?<![:-])", "a Debian version, like 1.0.0, or git")),
]
