"""Reads from a Dockerfile what must be known before it is built: which builder it needs, and its base images."""

import re
from collections.abc import Mapping

_BUILDKIT_INSTRUCTION = re.compile(
    r"""
    (ONBUILD\s+)?
    (
        RUN\s+--(mount|network|security|device)\b
      | (COPY|ADD)\s+(--\S+\s+)*--(link|chmod|parents|exclude|checksum|keep-git-dir|unpack)\b
      | (RUN|COPY|ADD)\s(.*\s)?\d*<<-?["']?[A-Za-z_]\w*  # a here-document
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A `syntax` directive counts only at the top of the file, where other directives alone may come before it.
_SYNTAX_DIRECTIVE = re.compile(r"(#\s*\w+\s*=.*\n)*?(?P<directive>#\s*syntax\s*=.*)", re.IGNORECASE)
# Inside quotes and shell arithmetic, << starts no here-document.
_QUOTED_OR_ARITHMETIC = re.compile(r"(?<![<-])(\"[^\"]*\"|'[^']*')|\$\(\(.*?\)\)")
_LINE_CONTINUATION = re.compile(r"\\[ \t]*\n")
# It matches $NAME, ${NAME} and ${NAME:-default}.
_VARIABLE = re.compile(r"\$(?:(?P<bare>\w+)|\{(?P<braced>\w+)(?::-(?P<default>[^}]*))?\})")
_QUOTED_LENGTH = 60


def first_buildkit_line(text: str) -> str | None:
    """Return the start of the first line that the classic builder cannot follow, if there is one."""
    syntax = _SYNTAX_DIRECTIVE.match(text)
    if syntax:
        return syntax["directive"].strip()
    for instruction in _instructions(text):
        unquoted = _QUOTED_OR_ARITHMETIC.sub("_", instruction)
        if _BUILDKIT_INSTRUCTION.match(unquoted):
            return instruction[:_QUOTED_LENGTH]
    return None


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


def _instructions(text: str) -> list[str]:
    """Return each instruction as one line, without comments."""
    uncommented_lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    joined = _LINE_CONTINUATION.sub("", "\n".join(uncommented_lines))
    return [line.strip() for line in joined.splitlines() if line.strip()]


def _substitute(word: str, variables: Mapping[str, str]) -> str:
    def value_of(variable: re.Match[str]) -> str:
        name = variable["bare"] or variable["braced"]
        return variables.get(name) or variable["default"] or ""

    return _VARIABLE.sub(value_of, word.strip("\"'"))
