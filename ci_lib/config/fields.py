"""The kinds of value in a configuration, each with its check."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, GetJsonSchemaHandler, ValidationInfo, WithJsonSchema
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from ci_lib.config import conditions, limits
from ci_lib.config.cron import check_cron
from ci_lib.config.labels import check_label
from ci_lib.config.patterns import check_glob

T = TypeVar("T")

# The validation context once placeholders are filled: from then on `${` is plain text.
FILLED = "filled"
# The validation context of data from a file, where Python's names for keys do not count.
WRITTEN = "written"
RESERVED_STAGES = ("plan", "report", "failFast")
_SCALAR = {"type": ["string", "number", "boolean"]}


def as_text(value: object) -> object:
    """Numbers and booleans come only from Python callers, since YAML scalars are read as text."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str) and re.search("[\0\ud800-\udfff\uffff]", value):  # Groovy cannot read U+FFFF
        raise ValueError("text may hold neither a NUL character, U+FFFF nor bytes that are not UTF-8")
    return str(value) if isinstance(value, int | float) else value


def as_boolean(value: str | bool) -> bool:
    spelling = str(value).lower()
    if spelling not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"{value!r} is neither true nor false")
    return spelling in ("true", "yes", "on", "1")


def seconds_in(duration: str) -> int:
    found = re.fullmatch(r"(?:([0-9]{1,4})h ?)?(?:([0-9]{1,6})m ?)?(?:([0-9]{1,8})s)?", duration)
    seconds = sum(int(n or 0) * unit for n, unit in zip(found.groups(), (3600, 60, 1), strict=True)) if found else 0
    if not seconds:
        raise ValueError(f"{duration!r} is not a duration; write one like 90s, 30m or 5h")
    return seconds


def bytes_in(size: str) -> int:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,12}) ?(?:([kmg])i?)?b?", size.lower())):
        raise ValueError(f"{size!r} is not a size; write one like 512m or 8g")
    return int(found[1]) << 10 * " kmg".index(found[2] or " ")


def fraction_in(share: str) -> float:
    found = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,9})?) ?%|(0(?:\.[0-9]{1,9})?)", share)
    if not found:
        raise ValueError(f"{share!r} is not a share; write one like 5% or 0.05")
    return float(found[1]) / 100 if found[1] else float(found[2])


def number_in(text: str) -> float:
    if not re.fullmatch(r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?", text):
        raise ValueError(f"{text!r} is not a number; write one like 75.5 or 1e-3")
    return float(text)


def check_url(url: str, scheme: str, example: str) -> None:
    if re.match(r"[^/]*//[^/@]*:[^/]*@", url):
        raise ValueError("the URL holds a password, which would be committed; use 'credentials' or {env: NAME}")
    matching(f"({scheme})://.+", f"a URL like {example}")(url)


def checked(check: Callable[[str], object]) -> AfterValidator:
    def validate(text: str) -> str:
        check(text)
        return text

    return AfterValidator(validate)


def check_after_substitution(check: Callable[[str], object]) -> AfterValidator:
    """A check that waits until the text's placeholders have values."""

    def validate(text: str, info: ValidationInfo) -> str:
        if info.context == FILLED or "${" not in text:
            check(text)
        return text

    return AfterValidator(validate)


def matching(pattern: str, rule: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:100]!r} is not {rule}")

    return check


def at_most(length: int) -> AfterValidator:
    def check(text: str) -> None:
        if len(text.encode()) > length:
            raise ValueError(f"the text is over the limit of {length:,} bytes")

    return checked(check)


class ShorthandSchema:
    """Tells editors what a shorthand validator accepts beside the long form."""

    def __init__(self, short: Callable[[JsonSchemaValue], JsonSchemaValue] = lambda _: _SCALAR) -> None:
        self._short = short

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        long = handler(core)
        return {"anyOf": [self._short(long), long]}


def short_for(key: str) -> BeforeValidator:
    """Text alone stands for a mapping with just this key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def refuse_python_names(data: Any, info: ValidationInfo) -> Any:
    if info.context == WRITTEN and isinstance(data, dict) and "else_" in data:
        raise ValueError("unknown key 'else_'. Did you mean 'else'?")
    return data


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _check_stage_name(name: str) -> None:
    if name in RESERVED_STAGES:
        raise ValueError(f"the stage name {name!r} is reserved; choose another")


def _check_inside(path: str) -> None:
    if not path.strip() or path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path!r} is not a path inside the checkout; write it relative to its root")


def _check_glob(pattern: str) -> None:
    _check_inside(pattern.removeprefix("!"))
    check_glob(pattern)


def _check_regex(pattern: str) -> None:
    try:
        matches_everything = re.search(pattern, "") and re.search(pattern, "x")
    except (re.error, RecursionError, OverflowError, Warning) as error:
        raise ValueError(f"bad regular expression {pattern[:100]!r}: {error}") from None
    if matches_everything:
        raise ValueError(f"{pattern!r} matches every line")


def _check_variable(name: str) -> None:
    matching(r"[A-Za-z_][A-Za-z0-9_]{0,99}", "a variable name: use letters, digits and '_'")(name)
    if name in (
        f"CI_{own}" for own in ("STAGE", "BRANCH", "COMMIT", "BASE", "NODE", "PACKAGES", "PREFIX", "LIB_STAGE_ID")
    ):
        raise ValueError(f"ci-lib sets {name} itself; choose another name")


# Jenkins puts parameters and secrets into the environment of ci-lib itself, and ignores their case.
_TAKEN = re.compile(
    r"PATH|HOME|USER|SHELL|PWD|IFS|ENV|TMPDIR|WORKSPACE(_TMP)?|NODE_(NAME|LABELS)|(BRANCH|TAG|STAGE|JOB)_NAME"
    r"|BUILD_(NUMBER|ID|URL|TAG)|BASH_ENV|DOCKER_(HOST|CONFIG|CONTEXT)|GIT_(DIR|COMMIT|BRANCH|URL|WORK_TREE)"
    r"|JENKINS_(URL|HOME|\w+_COOKIE)|PYTHON(PATH|HOME)|CHANGE_(ID|FORK|TARGET|BRANCH)|(CI_LIB|LD)_\w*|CI",
    re.IGNORECASE,
)


def _check_not_taken(name: str) -> None:
    if _TAKEN.fullmatch(name):
        raise ValueError(f"{name} would replace a variable that Jenkins or the shell needs; choose another name")


def _check_not_builtin(name: str) -> None:
    words = ("true", "false", "none", "True", "False", "None", "and", "or", "not", "in", "is", "if", "else", "self")
    if name in conditions.FACTS or name in conditions.FUNCTIONS or name in words:
        raise ValueError(f"{name!r} already has a meaning in conditions; choose another name")


_NAME_RULE = f"a name: use up to {limits.NAME_LENGTH} letters, digits, '-' and '_', starting with a letter or digit"
_REFERENCE = r"[a-zA-Z0-9][\w.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?"

Many = Annotated[list[T], BeforeValidator(_as_list), ShorthandSchema(lambda long: long["items"])]
Text = Annotated[str, BeforeValidator(as_text), WithJsonSchema(_SCALAR)]
ShortText = Annotated[Text, at_most(limits.SHORT_TEXT)]
Value = Annotated[Text, at_most(limits.VARIABLE_BYTES)]
Script = Annotated[Text, checked(matching(r"(?s)\s*\S.*", "a script: it is empty"))]
Line = Annotated[ShortText, checked(matching(r"[^\x00-\x1f]+", "one line of text"))]
Name = Annotated[str, checked(matching(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{limits.NAME_LENGTH - 1}}}", _NAME_RULE))]
StageName = Annotated[Name, checked(_check_stage_name)]
Variable = Annotated[str, checked(_check_variable)]
SecretName = Annotated[Variable, checked(_check_not_taken)]
ParameterName = Annotated[SecretName, checked(_check_not_builtin)]
Condition = Annotated[Text, checked(conditions.parse)]
Cron = Annotated[Text, checked(check_cron)]
Label = Annotated[Text, check_after_substitution(check_label)]
FixedLabel = Annotated[Text, checked(check_label)]
Duration = Annotated[Text, check_after_substitution(seconds_in)]
FixedDuration = Annotated[Text, checked(seconds_in)]
Size = Annotated[Text, check_after_substitution(bytes_in)]
Share = Annotated[Text, check_after_substitution(fraction_in)]
Number = Annotated[Text, check_after_substitution(number_in)]
Count = Annotated[Text, check_after_substitution(matching(r"[1-9][0-9]{0,2}", "a number from 1 to 999"))]
InsidePath = Annotated[Text, check_after_substitution(_check_inside)]
AbsolutePath = Annotated[Text, check_after_substitution(matching(r"/.+", "an absolute path"))]
Glob = Annotated[Text, check_after_substitution(_check_glob)]
Regex = Annotated[Text, check_after_substitution(_check_regex)]
Reference = Annotated[Text, check_after_substitution(matching(f"(?a){_REFERENCE}", "an image's name or reference"))]
_REPOSITORY = r"(?a)[a-zA-Z0-9][\w.-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)+"
Repository = Annotated[
    Text, check_after_substitution(matching(_REPOSITORY, "a repository without a tag, like host/project/ci"))
]
Word = Annotated[Text, check_after_substitution(matching(r"(?a)\w[\w.:+-]*", "a name without spaces"))]
