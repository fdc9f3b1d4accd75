"""What the fake Jenkins holds: jobs, builds and the queue."""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree

FOLDER = "com.cloudbees.hudson.plugins.folder.Folder"
MULTIBRANCH = "org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject"
PIPELINE = "flow-definition"
CLASSES = {FOLDER: FOLDER, MULTIBRANCH: MULTIBRANCH, PIPELINE: "org.jenkinsci.plugins.workflow.job.WorkflowJob"}
NOTE = b"\x1b[8mha:////4MHIRCEP+mWg9g==\x1b[0m"


@dataclass
class Run:
    """A build. While it is `building`, each request for its log reveals another line, unless it is `held`."""

    result: str = "SUCCESS"
    log: str = ""
    artifacts: dict = field(default_factory=dict)  # path to bytes, or to a file
    building: bool = False
    held: bool = False
    number: int = 0
    queue_id: int = 0
    parameters: dict = field(default_factory=dict)
    shown: int = 0

    def stored_log(self):
        """As on disk, where each line has a console note before its text."""
        lines = self.log.encode().splitlines(True)
        return b"".join(NOTE + line for line in (lines[: self.shown] if self.building else lines))

    def advance(self):
        self.shown += 1
        if self.shown > len(self.log.splitlines()) and not self.held:
            self.building = False


@dataclass
class Job:
    config: str
    runs: dict = field(default_factory=dict)
    script: object = None  # from the parameters to the Run that a new build becomes
    scans: int = 0

    @property
    def xml(self):
        text = re.sub(r"^<\?xml.*?\?>", "", self.config)
        return ElementTree.fromstring(re.sub(r"&#x1?[0-9a-f];", " ", text))  # expat reads only XML 1.0

    def definitions(self):
        found = []
        for element in self.xml.findall("properties/hudson.model.ParametersDefinitionProperty/parameterDefinitions/*"):
            choices = [choice.text or "" for choice in element.iter("string")]
            found.append({"name": element.findtext("name"), "type": element.tag.rpartition(".")[2]})
            found[-1] |= {"choices": choices} if choices else {}
        return found

    def add(self, run):
        run.number = run.number or max(self.runs, default=0) + 1
        self.runs[run.number] = run
        return run

    def find(self, name):
        if name.isdigit():
            return self.runs.get(int(name))
        wanted = {
            "lastBuild": lambda run: True,
            "lastCompletedBuild": lambda run: not run.building,
            "lastFailedBuild": lambda run: not run.building and run.result == "FAILURE",
            "lastSuccessfulBuild": lambda run: not run.building and run.result in ("SUCCESS", "UNSTABLE"),
        }.get(name, lambda run: False)
        return max(filter(wanted, self.runs.values()), key=lambda run: run.number, default=None)


@dataclass
class Queued:
    job: Job
    parameters: dict
    polls: int = 0
    run: Run | None = None
    cancelled: bool = False
