"""Gives problems their positions in the files, and reports a mistake once although many stages have taken it over."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ci_lib.config.document import Node
from ci_lib.config.problems import UnlocatedProblem, in_section
from ci_lib.errors import Position, Problem


@dataclass(frozen=True)
class SharedPart:
    """A fragment or the `defaults`, with the positions of all that is written in it."""

    # What a message calls it, such as "fragment 'gpu'".
    title: str
    positions: Collection[Position]

    @classmethod
    def of(cls, title: str, nodes: Iterable[Node]) -> "SharedPart":
        positions: set[Position] = set()
        for node in nodes:
            for descendant in node.descendants():
                positions.add(descendant.position)
                positions.update(descendant.key_positions.values())
        return cls(title, positions)

    def word(self, problem: UnlocatedProblem, stages: Sequence[str] = ()) -> str:
        """Return the message of a stage's problem as one of this part. It names `stages` as the ones affected."""
        section = f" in {self.title}"
        if stages:
            section += f" of stage {stages[0]!r}"
        if len(stages) > 1:
            section += f" and {len(stages) - 1} more"
        return problem.message.replace(in_section(problem.path), section)


def locate(
    problems: Iterable[UnlocatedProblem],
    root: Node,
    parts_of_stages: Mapping[str, Sequence[SharedPart]],
    reported: Collection[Problem],
) -> list[Problem]:
    """Return the problems with their positions in `root`. `reported` holds the problems that fragments have alone."""
    located = []
    # The problems that stages have from a shared part, under the wording that is the same for all those stages.
    shared: dict[Problem, list[tuple[UnlocatedProblem, SharedPart]]] = {}
    for problem in problems:
        position = root.locate(problem.path, at_key=problem.at_key)
        part = _part_at(position, problem, parts_of_stages)
        if part:
            shared.setdefault(Problem(part.word(problem), position), []).append((problem, part))
        else:
            located.append(Problem(problem.message, position))

    known = {*reported, *located}
    for common_problem, occurrences in shared.items():
        if common_problem not in known:
            # The part may be right for other stages, such as those that have the axis which it names.
            stages = list(dict.fromkeys(str(problem.path[1]) for problem, _ in occurrences))
            problem, part = occurrences[0]
            located.append(Problem(part.word(problem, stages), common_problem.position))
    return located


def _part_at(
    position: Position, problem: UnlocatedProblem, parts_of_stages: Mapping[str, Sequence[SharedPart]]
) -> SharedPart | None:
    is_inside_stage = len(problem.path) > 2 and problem.path[0] == "stages"
    if not is_inside_stage:
        return None
    parts = parts_of_stages.get(str(problem.path[1]), ())
    return next((part for part in parts if position in part.positions), None)
