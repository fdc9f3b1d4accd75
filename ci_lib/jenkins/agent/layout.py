"""Arranges a build's stages in the shape that Jenkins can both run and draw.

Jenkins draws a row of top-level stages, each of which may hold one flat `parallel`. So the graph of
stages is cut into phases, and each phase into lanes, which are the branches of its `parallel`:

- A phase ends only where every later stage has to wait for every earlier one anyway.
- A lane usually holds one stage, since Jenkins then shows that stage's own name and colour and
  nothing else. The stage polls for its needs in other lanes.
- Where too many stages would poll, a lane holds a chain in which each stage needs those before it.

None of this makes a stage wait for anything but its own needs. A skipped stage takes no time, so it
holds nothing up and waits for nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

# Each poll makes Jenkins save the whole running program.
MOST_POLLING_STAGES = 50
_NAMES_IN_A_TITLE = 3

# A set of stages, as an integer with one bit for each. `&`, `|` and `~` work as they do on sets.
_StageSet = int


@dataclass(frozen=True)
class StageNode:
    """What the layout needs to know of a stage."""

    id: str
    needs: tuple[str, ...] = ()
    skipped: bool = False

    @property
    def name(self) -> str:
        """The name in `ci.yaml`, which the cells of a matrix share."""
        return self.id.partition(".")[0]


@dataclass(frozen=True)
class Placement:
    """Where a stage runs. It starts after those before it in its lane, and after the stages in `awaits`."""

    id: str
    phase: str
    lane: str
    awaits: tuple[str, ...]


def lay_out(stages: Sequence[StageNode]) -> list[Placement]:
    """Place every stage once, phase by phase and lane by lane. Each of `stages` must follow its needs."""
    graph = _Graph(stages)
    title_uses: Counter[str] = Counter()
    placements = []
    for phase in _phases(graph):
        phase_title = _phase_title(phase, title_uses)
        members = graph.running(phase)
        for lane in _lanes(graph, phase, members):
            lane_title = _lane_title(lane)
            for stage, awaits in zip(lane, _awaited_by_each(graph, lane, members), strict=True):
                placements.append(Placement(stage.id, phase_title, lane_title, awaits))
    return placements


class _Graph:
    """The stages and their ancestry."""

    def __init__(self, stages: Sequence[StageNode]) -> None:
        self.stages = {stage.id: stage for stage in stages}
        self.position = {stage.id: position for position, stage in enumerate(stages)}
        self._ids = list(self.stages)
        self.depth: dict[str, int] = {}
        # Only stages that are not skipped are members, but ancestry passes through the skipped ones.
        self.ancestors: dict[str, _StageSet] = {}
        for stage in stages:
            self.depth[stage.id] = 1 + max((self.depth[need] for need in stage.needs), default=0)
            self.ancestors[stage.id] = self.running(self.stages[need] for need in stage.needs)
            for need in stage.needs:
                self.ancestors[stage.id] |= self.ancestors[need]

        # The length of the longest chain of stages that run, starting at this one.
        self.height: dict[str, int] = defaultdict(int)
        for stage in reversed(stages):
            if not stage.skipped:
                self.height[stage.id] += 1
            for need in stage.needs:
                self.height[need] = max(self.height[need], self.height[stage.id])

    def running(self, stages: Iterable[StageNode]) -> _StageSet:
        """Return the set of those of `stages` that are not skipped."""
        members = 0
        for stage in stages:
            if not stage.skipped:
                members |= 1 << self.position[stage.id]
        return members

    def without_ancestors(self, members: _StageSet) -> list[str]:
        """Return the members of a set that no other member waits for, in written order."""
        last = []
        while members:
            # No stage comes before one of its ancestors, so the highest bit is nobody's ancestor.
            position = members.bit_length() - 1
            last.append(self._ids[position])
            members &= ~(self.ancestors[last[-1]] | 1 << position)
        return last[::-1]


def _phases(graph: _Graph) -> list[list[StageNode]]:
    """Return the phases. Skipped stages get none of their own where they can join others that are side by side."""
    phases: list[list[StageNode]] = []
    for stages in _cut_at_barriers(graph):
        if phases and len(phases[-1]) > 1 and not graph.running(stages):
            phases[-1] += stages
        else:
            phases.append(stages)
    return phases


def _cut_at_barriers(graph: _Graph) -> Iterator[list[StageNode]]:
    """Cut the graph between two depths wherever all that runs below needs all that runs above."""
    levels: dict[int, list[StageNode]] = defaultdict(list)
    for stage in graph.stages.values():
        levels[graph.depth[stage.id]].append(stage)

    needed_by_all_below = {}
    common_ancestors = graph.running(graph.stages.values())
    for depth in sorted(levels, reverse=True):
        needed_by_all_below[depth] = common_ancestors
        for stage in levels[depth]:
            if not stage.skipped:
                common_ancestors &= graph.ancestors[stage.id]

    phase: list[StageNode] = []
    above = 0
    for depth in sorted(levels):
        phase += levels[depth]
        above |= graph.running(levels[depth])
        if above & needed_by_all_below[depth] == above:
            yield phase
            phase = []


def _lanes(graph: _Graph, phase: Sequence[StageNode], members: _StageSet) -> list[list[StageNode]]:
    """Divide a phase into lanes, in the order in which they are drawn. Skipped stages come last."""
    running = [stage for stage in phase if not stage.skipped]
    direct_needs = {stage.id: graph.without_ancestors(graph.ancestors[stage.id] & members) for stage in running}

    # A stage is drawn beneath its first need, so its key extends that need's.
    sort_keys: dict[str, tuple[int, ...]] = {}
    for stage in running:
        needs = direct_needs[stage.id]
        key_of_need = sort_keys[needs[0]] if needs else ()
        sort_keys[stage.id] = (*key_of_need, graph.position[stage.id])

    # In a lane of its own, each stage with a need in this phase has to poll for it.
    polling_stages = sum(1 for needs in direct_needs.values() if needs)
    if polling_stages > MOST_POLLING_STAGES:
        lanes = _chains(graph, running, direct_needs)
    else:
        lanes = [[stage] for stage in running]
    lanes.sort(key=lambda lane: sort_keys[lane[0].id])

    skipped = sorted((stage for stage in phase if stage.skipped), key=lambda stage: graph.position[stage.id])
    return lanes + [[stage] for stage in skipped]


def _chains(graph: _Graph, stages: Sequence[StageNode], direct_needs: Mapping[str, list[str]]) -> list[list[StageNode]]:
    """Put each stage behind one of its needs, if that need is still the end of its chain."""

    def priority(stage: StageNode) -> tuple[int, int]:
        # Only the first to ask follows its need without polling, so the longest chain asks first.
        return graph.depth[stage.id], -graph.height[stage.id]

    chain_ending_in: dict[str, list[StageNode]] = {}
    for stage in sorted(stages, key=priority):
        need = next((need for need in direct_needs[stage.id] if need in chain_ending_in), None)
        chain = chain_ending_in.pop(need) if need else []
        chain.append(stage)
        chain_ending_in[stage.id] = chain
    return list(chain_ending_in.values())


def _awaited_by_each(graph: _Graph, lane: Sequence[StageNode], members: _StageSet) -> Iterator[tuple[str, ...]]:
    """Yield, for each stage of a lane, the stages of other lanes that may not have ended when it is reached."""
    ended = 0
    for stage in lane:
        if stage.skipped:
            yield ()
        else:
            yield tuple(graph.without_ancestors(graph.ancestors[stage.id] & members & ~ended))
            ended |= graph.ancestors[stage.id] | graph.running([stage])


def _phase_title(phase: Sequence[StageNode], uses: Counter[str]) -> str:
    """Name a phase after its stages. A title that `uses` has counted already gets a number."""
    running_first = sorted(phase, key=lambda stage: stage.skipped)
    names = list(dict.fromkeys(stage.name for stage in running_first))
    title = ", ".join(names[:_NAMES_IN_A_TITLE])
    if len(names) > _NAMES_IN_A_TITLE:
        title += ", ..."
    uses[title] += 1
    return title if uses[title] == 1 else f"{title} ({uses[title]})"


def _lane_title(lane: Sequence[StageNode]) -> str:
    if len(lane) == 1:
        # Jenkins draws a lane that is named like its stage as that stage.
        return lane[0].id
    return f"{lane[0].id} to {lane[-1].id}"
