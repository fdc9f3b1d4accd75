"""A build as Pipeline Graph View shows it to a user."""

from typing import NamedTuple


class Step(NamedTuple):
    name: str
    state: str
    log: str


class GraphView:
    def __init__(self, api, build_path):
        self._api = api
        self._path = f"{build_path}pipeline-overview/"

    def stages(self):
        """Return the colour of each leaf of the tree. A name that appears again gets a mark, so that it shows."""
        colours = {}
        for leaf in self._leaves():
            name = leaf["name"]
            while name in colours:
                name += " (again)"
            colours[name] = leaf["state"].upper()
        return colours

    def steps(self, stage):
        """Return the steps that a click on the stage shows."""
        (leaf,) = (leaf for leaf in self._leaves() if leaf["name"] == stage)
        steps = self._api.get(f"{self._path}steps", nodeId=leaf["id"]).json()["data"]["steps"]
        return [Step(step["name"], step["state"].upper(), self._log(step)) for step in steps]

    def _log(self, step):
        return self._api.get(f"{self._path}log", nodeId=step["id"]).content.decode(errors="replace")

    def _leaves(self):
        return _leaves(self._api.get(f"{self._path}tree").json()["data"]["stages"])


def _leaves(stages):
    for stage in stages:
        if stage["children"]:
            yield from _leaves(stage["children"])
        else:
            yield stage
