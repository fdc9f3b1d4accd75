"""A bisect's folder in `.ci-lib/runs`, which is locked, pruned and cleared up like that of any run.

unfinished-<question>.jsonl   the journal, by which the same command finds the folder again
journal.jsonl                 the same, once the bisect has ended
answer.json                   the answer with its evidence
<commit>/                     the commit's logs and, until the bisect has ended, its packages
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.lifecycle.start import new_run_id
from ci_lib.local.bisect.model import Bisection, Question
from ci_lib.local.run_folder import open_run_folder
from ci_lib.results.run import now
from ci_lib.system import files
from ci_lib.system.wording import short_commit
from ci_lib.workspace.snapshot import STATE_FOLDER

_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class BisectFolder:
    path: Path
    journal: Path

    def of_commit(self, commit: str) -> Path:
        folder = self.path / short_commit(commit)
        folder.mkdir(exist_ok=True)
        return folder

    def write_answer(self, bisection: Bisection) -> None:
        document = {
            "culprit": bisection.culprit,
            "candidates": bisection.candidates,
            "reason": bisection.reason,
            "stage": bisection.stage,
            "followed": bisection.followed,
            "good": bisection.good,
            "bad": bisection.bad,
            "slowdown": bisection.slowdown,
            "evidence": [
                {**asdict(tried.evidence), "subject": tried.subject, "packages": tried.packages or None}
                for tried in bisection.tried
            ],
        }
        files.write_text(self.path / "answer.json", json.dumps(document, indent=2) + "\n")

    def finish(self) -> None:
        """Keep only the logs and the journal. The same command then starts a new search."""
        self.journal.replace(self.path / "journal.jsonl")
        for folder in (*self.path.glob("*/packages"), *self.path.glob("*/outputs")):
            files.remove_tree(folder)


@contextmanager
def open_bisect_folder(home: Path, question: Question, runtime: str) -> Iterator[BisectFolder]:
    """Lock and yield the folder of an unfinished bisect of this question, or else a new one."""
    in_order = replace(question, parameters=dict(sorted(question.parameters.items())))
    digest = hashlib.sha256(ascii((in_order, runtime)).encode()).hexdigest()
    journal_name = f"unfinished-{digest[:_DIGEST_LENGTH]}.jsonl"
    earlier_journals = sorted((home / STATE_FOLDER).glob(f"runs/*/{journal_name}"))
    run_id = earlier_journals[-1].parent.name if earlier_journals else new_run_id(now())
    with ExitStack() as cleanups:
        try:
            path = cleanups.enter_context(open_run_folder(home, run_id, out=None, becomes_latest=False))
        except UsageError as error:
            raise UsageError(f"the same bisect is running already: {error.problem}", hint="Wait for it.") from error
        yield BisectFolder(path, path / journal_name)
