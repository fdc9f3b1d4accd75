"""Reads `build.ninja` and the files that it includes.

Ninja's own tools would do only in part. `-t compdb` leaves out the edges that have no input and names one output of
each, and the rest differ between versions.
"""

import re
import shlex
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

_REFERENCE = re.compile(r"\$(?:\{(?P<braced>[\w.-]+)\}|(?P<bare>[\w-]+)|(?P<escaped>[$ :]))", re.ASCII)
_PATH_OR_SEPARATOR = re.compile(r"\|\||\|@|\||:|(?:\$.|[^$ :|])+")
_ASSIGNMENT = re.compile(r"\s*(?P<name>[\w.-]+)\s*= *(?P<value>.*)", re.ASCII)
_ROLES = ("outputs", "implicit outputs", "rule", "implicit inputs", "order-only inputs", "validations")
_DEEPEST_INCLUDE = 20
_DEEPEST_RULE_VARIABLE = 50


class BuildFileError(Exception):
    """The file is not one that Ninja would accept."""


@dataclass(frozen=True, slots=True, eq=False)
class Edge:
    """One `build` statement. Its paths are as they are written, and so mostly relative to the build folder."""

    rule: str
    outputs: tuple[str, ...]
    # The explicit inputs, followed by the implicit ones.
    inputs: tuple[str, ...]
    # These must be built first, but a change to them builds nothing again.
    order_only: tuple[str, ...]
    # A response file's content stands in place of its name.
    command: str
    # Whether it runs CMake again.
    is_generator: bool
    # Whether a file that is written during the build adds to its inputs, as for C++ and Fortran modules.
    has_dynamic_inputs: bool


@dataclass
class BuildFile:
    edges: list[Edge] = field(default_factory=list)
    # What a bare `ninja` builds. If there are none, it builds everything.
    defaults: list[str] = field(default_factory=list)


def parse(read: Callable[[str], str], name: str = "build.ninja") -> BuildFile:
    """Return the statements of a build file. `read` gives the text of a file by the name that Ninja would open."""
    parser = _Parser(read)
    parser.parse_file(name, ChainMap({}), depth=0)
    return parser.result


@dataclass
class _Statement:
    line: str
    # The indented assignments under it, not yet expanded.
    bindings: dict[str, str] = field(default_factory=dict)


class _Parser:
    def __init__(self, read: Callable[[str], str]) -> None:
        self.result = BuildFile()
        self._read = read
        self._rules: dict[str, Mapping[str, str]] = {"phony": {}}

    def parse_file(self, name: str, scope: ChainMap[str, str], depth: int) -> None:
        if depth > _DEEPEST_INCLUDE:
            raise BuildFileError(f"{name} includes itself")
        for statement in _statements(self._read(name)):
            keyword, _, rest = statement.line.partition(" ")
            if keyword == "build":
                self.result.edges.append(self._edge(rest, statement.bindings, scope))
            elif keyword == "rule":
                self._rules[rest.strip()] = statement.bindings
            elif keyword == "default":
                self.result.defaults += [_expand(path, scope) for path in _PATH_OR_SEPARATOR.findall(rest)]
            elif keyword == "include":
                self.parse_file(_expand(rest.strip(), scope), scope, depth + 1)
            elif keyword == "subninja":
                self.parse_file(_expand(rest.strip(), scope), scope.new_child(), depth + 1)
            elif keyword != "pool":
                variable, value = _split_assignment(statement.line)
                scope[variable] = _expand(value, scope)

    def _edge(self, text: str, bindings: Mapping[str, str], scope: ChainMap[str, str]) -> Edge:
        variables = scope.new_child({name: _expand(value, scope) for name, value in bindings.items()})
        paths = _paths_by_role(text, variables)
        if not paths["rule"] or paths["rule"][0] not in self._rules:
            raise BuildFileError(f"the statement 'build {text[:100]}' has no known rule")
        rule, *explicit_inputs = paths["rule"]
        lookup = _EdgeVariables(self._rules[rule], variables, explicit_inputs, paths["outputs"])

        command = lookup["command"]
        response_file = lookup["rspfile"]
        if response_file:
            content = lookup["rspfile_content"].replace("\n", " ")
            command = _with_response_file(command, response_file, content)
        return Edge(
            rule=rule,
            outputs=(*paths["outputs"], *paths["implicit outputs"]),
            inputs=(*explicit_inputs, *paths["implicit inputs"]),
            order_only=tuple(paths["order-only inputs"]),
            command=command,
            is_generator=bool(lookup["generator"]),
            has_dynamic_inputs=bool(lookup["dyndep"]),
        )


def _with_response_file(command: str, name: str, content: str) -> str:
    for spelling in (f"@{name}", f"--options-file {name}"):
        if spelling in command:
            return command.replace(spelling, content)
    return f"{command} # {content}"


class _EdgeVariables:
    """Looks a variable up as Ninja does for an edge: in the edge itself, then in its rule, then in its file."""

    def __init__(
        self, rule: Mapping[str, str], variables: ChainMap[str, str], inputs: list[str], outputs: list[str]
    ) -> None:
        self._rule = rule
        self._variables = variables
        self._paths = {"in": inputs, "in_newline": inputs, "out": outputs}
        self._depth = 0

    def __getitem__(self, name: str) -> str:
        if name in self._paths:
            return shlex.join(self._paths[name])
        if name in self._variables.maps[0] or name not in self._rule:
            return self._variables.get(name, "")
        self._depth += 1
        if self._depth > _DEEPEST_RULE_VARIABLE:
            raise BuildFileError(f"the variable {name} of a rule refers to itself")
        value = _substitute(self._rule[name], self.__getitem__)
        self._depth -= 1
        return value


def _paths_by_role(text: str, variables: Mapping[str, str]) -> dict[str, list[str]]:
    """Split what follows `build`. The rule's name is the first of the paths under "rule"."""
    next_role = {
        ("outputs", "|"): "implicit outputs",
        ("outputs", ":"): "rule",
        ("implicit outputs", ":"): "rule",
        ("rule", "|"): "implicit inputs",
    }
    paths: dict[str, list[str]] = {role: [] for role in _ROLES}
    role = "outputs"
    for word in _PATH_OR_SEPARATOR.findall(text):
        if word == "||":
            role = "order-only inputs"
        elif word == "|@":
            role = "validations"
        elif word in ("|", ":"):
            role = next_role.get((role, word), role)
        else:
            paths[role].append(_expand(word, variables))
    return paths


def _statements(text: str) -> Iterator[_Statement]:
    statement = None
    for line in _joined_lines(text):
        if not line.startswith(" "):
            if statement:
                yield statement
            statement = _Statement(line)
        elif statement:
            name, value = _split_assignment(line)
            statement.bindings[name] = value
    if statement:
        yield statement


def _joined_lines(text: str) -> Iterator[str]:
    """Yield the lines that are neither blank nor comments. One that ends in a single `$` goes on in the next."""
    pieces: list[str] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        if pieces:
            line = line.lstrip(" ")
        elif not line.strip() or line.lstrip().startswith("#"):
            continue
        dollar_count = len(line) - len(line.rstrip("$"))
        if dollar_count % 2:
            pieces.append(line[:-1])
        else:
            yield "".join([*pieces, line])
            pieces = []


def _split_assignment(line: str) -> tuple[str, str]:
    match = _ASSIGNMENT.fullmatch(line)
    if match is None:
        raise BuildFileError(f"cannot read the line {line[:100]!r}")
    return match["name"], match["value"]


def _expand(text: str, variables: Mapping[str, str]) -> str:
    return _substitute(text, lambda name: variables.get(name, ""))


def _substitute(text: str, value_of: Callable[[str], str]) -> str:
    if "$" not in text:
        return text
    return _REFERENCE.sub(lambda match: match["escaped"] or value_of(match["braced"] or match["bare"]), text)
