"""Reads from a Dockerfile what must be known before it is built: which builder it needs, and the images it uses."""

import re
from collections.abc import Mapping

# BuildKit sets these arguments by itself.
PLATFORM_ARGUMENTS = frozenset(
    f"{machine}{part}" for machine in ("BUILD", "TARGET") for part in ("PLATFORM", "OS", "ARCH", "VARIANT")
)

_BUILDKIT_INSTRUCTION = re.compile(
    r"""
    (ONBUILD\s+)?
    (
        RUN\s+--(mount|network|security|device)\b
      | (COPY|ADD)\s+(--\S+\s+)*--(link|chmod|parents|exclude|checksum|keep-git-dir|unpack)\b
      | (RUN|COPY|ADD)\s(.*\s)?\d*<<-?["']?[A-Za-z_]\w*  # a here-document
      | FROM\s.*\$\{?(BUILD|TARGET)(PLATFORM|OS|ARCH|VARIANT)\b
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"\s*#\s*(?P<name>\w+)\s*=\s*(?P<value>.*?)\s*")
# Inside quotes and shell arithmetic, << starts no here-document.
_QUOTED_OR_ARITHMETIC = re.compile(r"(?<![<-])(\"[^\"]*\"|'[^']*')|\$\(\(.*?\)\)")
# It matches $NAME, ${NAME} and ${NAME:-default}.
_VARIABLE = re.compile(r"\$(?:(?P<bare>\w+)|\{(?P<braced>\w+)(?::-(?P<default>[^}]*))?\})")
_SOURCE_OPTION = re.compile(r"(?:--|,)from=(?P<source>[^,\s]+)")
_QUOTED_LENGTH = 60


def first_buildkit_line(text: str) -> str | None:
    """Return the start of the first line that the classic builder cannot follow, if there is one."""
    syntax = _directives(text).get("syntax")
    if syntax:
        return f"# syntax={syntax}"
    for instruction in _instructions(text):
        unquoted = _QUOTED_OR_ARITHMETIC.sub("_", instruction)
        if _BUILDKIT_INSTRUCTION.match(unquoted):
            return instruction[:_QUOTED_LENGTH]
    return None


def has_several_stages(text: str) -> bool:
    keywords = [instruction.split()[0].upper() for instruction in _instructions(text)]
    return keywords.count("FROM") > 1


def declared_arguments(text: str) -> set[str]:
    """Return the words of the ARG lines, each of which is NAME or NAME=default."""
    declared: set[str] = set()
    for instruction in _instructions(text):
        keyword, *words = instruction.split()
        if keyword.upper() == "ARG":
            declared.update(words)
    return declared


def base_images(text: str, build_arguments: Mapping[str, str]) -> list[str]:
    """Return the images that the FROM lines name, with their variables filled in."""
    variables: dict[str, str] = {}
    images: list[str] = []
    for instruction in _instructions(text):
        keyword, *words = instruction.split()
        # A FROM line sees only the arguments that are declared before the first FROM line.
        if keyword.upper() == "ARG" and not images:
            for word in words:
                name, _, default = word.partition("=")
                variables[name] = build_arguments.get(name, _substitute(default, variables))
        elif keyword.upper() == "FROM":
            operands = [word for word in words if not word.startswith("--")]
            if operands:
                images.append(_substitute(operands[0], variables))
    return list(dict.fromkeys(images))


def copied_images(text: str) -> list[str]:
    """Return the images and stages that options such as `COPY --from` take files from."""
    return [source for instruction in _instructions(text) for source in _SOURCE_OPTION.findall(instruction)]


def _directives(text: str) -> dict[str, str]:
    """Return the lines like `# escape=\\` at the top of the file. Further down, such a line is a comment."""
    directives = {}
    for line in text.splitlines():
        directive = _DIRECTIVE.fullmatch(line)
        if not directive:
            break
        directives[directive["name"].lower()] = directive["value"]
    return directives


def _instructions(text: str) -> list[str]:
    """Return each instruction as one line, without comments."""
    escape = _directives(text).get("escape") or "\\"
    # An empty line does not end a continued one.
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    joined = re.sub(rf"{re.escape(escape)}[ \t]*\n", "", "\n".join(lines))
    return [line.strip() for line in joined.splitlines() if line.strip()]


def _substitute(word: str, variables: Mapping[str, str]) -> str:
    def value_of(variable: re.Match[str]) -> str:
        name = variable["bare"] or variable["braced"]
        return variables.get(name) or variable["default"] or ""

    return _VARIABLE.sub(value_of, word.strip("\"'"))
