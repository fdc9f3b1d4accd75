"""What the fake Jenkins holds: jobs, builds and the queue."""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

FOLDER = "com.cloudbees.hudson.plugins.folder.Folder"
MULTIBRANCH = "org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject"
PIPELINE = "flow-definition"
CLASSES = {FOLDER: FOLDER, MULTIBRANCH: MULTIBRANCH, PIPELINE: "org.jenkinsci.plugins.workflow.job.WorkflowJob"}
# Jenkins stores such a hidden console note before each line of a log.
NOTE = b"\x1b[8mha:////4MHIRCEP+mWg9g==\x1b[0m"


@dataclass
class Run:
    """A build. While it is `building`, each request for its log reveals another line, unless it is `held`."""

    result: str = "SUCCESS"
    log: str = ""
    # Each artifact's path leads to its bytes, or to a file that holds them.
    artifacts: dict = field(default_factory=dict)
    building: bool = False
    held: bool = False
    number: int = 0
    queue_id: int = 0
    parameters: dict = field(default_factory=dict)
    # The number of lines that have been revealed.
    shown: int = 0

    def stored_log(self):
        """Return the log as it is on the controller's disk, with a console note before each line."""
        lines = self.log.encode().splitlines(keepends=True)
        if self.building:
            lines = lines[: self.shown]
        return b"".join(NOTE + line for line in lines)

    def advance(self):
        """Reveal another line, and end the build after the last one unless it is held."""
        self.shown += 1
        if self.shown > len(self.log.splitlines()) and not self.held:
            self.building = False


# Each of these names stands for the last build that passes its test.
_PERMALINKS = {
    "lastBuild": lambda run: True,
    "lastCompletedBuild": lambda run: not run.building,
    "lastFailedBuild": lambda run: not run.building and run.result == "FAILURE",
    "lastSuccessfulBuild": lambda run: not run.building and run.result in ("SUCCESS", "UNSTABLE"),
}


@dataclass
class Job:
    """A pipeline, a multibranch job or a folder. `config` is its config.xml."""

    config: str
    runs: dict = field(default_factory=dict)
    # This function takes a new build's parameters, and returns the Run that it becomes.
    script: object = None
    scans: int = 0

    @property
    def xml(self):
        # Jenkins writes XML 1.1, but expat reads only XML 1.0, which has no control characters.
        text = re.sub(r"^<\?xml.*?\?>", "", self.config)
        text = re.sub(r"&#x1?[0-9a-f];", " ", text)
        return ElementTree.fromstring(text)

    @property
    def is_folder(self):
        return self.xml.tag in (FOLDER, MULTIBRANCH)

    @property
    def is_disabled(self):
        return self.xml.findtext("disabled") == "true"

    def definitions(self):
        """Return the job's parameters as the API describes them."""
        definitions = []
        for element in self.xml.findall("properties/hudson.model.ParametersDefinitionProperty/parameterDefinitions/*"):
            definition = {"name": element.findtext("name"), "type": element.tag.rpartition(".")[2]}
            choices = [choice.text or "" for choice in element.iter("string")]
            if choices:
                definition["choices"] = choices
            definitions.append(definition)
        return definitions

    def add(self, run):
        """Add a build, under the next number unless it has one, and return it."""
        if not run.number:
            run.number = max(self.runs, default=0) + 1
        self.runs[run.number] = run
        return run

    def start_run(self, parameters):
        """Add the build that the job's script makes of these parameters, and return it."""
        run = self.script(parameters) if self.script else Run()
        return self.add(run)

    def find(self, name):
        """Return the build that a number or a name such as `lastBuild` stands for, or None."""
        if name.isdigit():
            return self.runs.get(int(name))
        if name not in _PERMALINKS:
            return None
        candidates = filter(_PERMALINKS[name], self.runs.values())
        return max(candidates, key=lambda run: run.number, default=None)


@dataclass
class Queued:
    """An item of the queue. It has a `run` once it has left the queue to be built."""

    job: Job
    parameters: dict
    polls: int = 0
    run: Run | None = None
    cancelled: bool = False

    @property
    def is_waiting(self):
        return self.run is None and not self.cancelled
