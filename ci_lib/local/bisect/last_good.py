"""Looks in the history and the records of the main branch for commits at which a test or a benchmark was good."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from ci_lib.config.model import Pipeline
from ci_lib.database.model import Database
from ci_lib.errors import Fault, UsageError
from ci_lib.local.bisect.model import ChosenTest, Question
from ci_lib.local.bisect.planning import plan_stage
from ci_lib.local.bisect.sources import Sources
from ci_lib.local.bisect.stored import stores_of
from ci_lib.local.past_tests import PastTests, databases_to_read
from ci_lib.perf.history import open_engine
from ci_lib.results.benchmarks import MetricKey
from ci_lib.results.tests import TestStatus

_MOST_COMMITS_BACK = 5000


def good_commits_on_main(
    question: Question,
    result: MetricKey | None,
    split: str,
    pipeline: Pipeline,
    sources: Sources,
    warn: Callable[[str], None],
) -> Iterator[str]:
    """Yield the nearest such commit before the bad end by the history, and then that by the records."""
    listing = sources.clone.run("rev-list", "--first-parent", f"--max-count={_MOST_COMMITS_BACK}", question.bad, "--")
    nearest_first = listing.split()[1:]
    good_commits: set[str] = set()
    for database in databases_to_read(pipeline, None, warn):
        # A machine that has recorded nothing has no database.
        with suppress(Fault, UsageError):
            good_commits |= _good_commits_in(database, question, result, split, pipeline)
    yield from (commit for commit in nearest_first if commit in good_commits)

    plan = plan_stage(pipeline, question.cell_id, question.subject, question.parameters, question.facts)
    sources_of_builds = [store.builds(pipeline.name) for store in stores_of(plan)]
    with suppress(Fault, OSError):
        for commit in nearest_first:
            builds = (
                build for source in sources_of_builds for build in source.of_commit(commit, sources.clone.deadline)
            )
            for build in builds:
                jobs = [job for job in build.plan.jobs.values() if job.cell_id == question.cell_id]
                has_passed = bool(jobs) and all(build.stages[job.id].status.succeeded for job in jobs)
                if has_passed and _agree(build.plan.parameters, question):
                    yield commit


def _good_commits_in(
    database: Database, question: Question, result: MetricKey | None, split: str, pipeline: Pipeline
) -> set[str]:
    if isinstance(question.subject, ChosenTest):
        verdicts = PastTests(pipeline, [database], question.cell_id).verdicts_of(question.subject.id)
        origins = [past.origin for past in verdicts if past.verdict.status == TestStatus.PASSED]
        return {str(origin.commit) for origin in origins if origin.is_main and _agree(origin.parameters, question)}
    # SQLAlchemy is slow to import.
    from ci_lib.perf.history.commits import commits_without_regression

    assert result
    with open_engine(database) as engine, engine.connect() as connection:
        return commits_without_regression(connection, pipeline.name, question.cell_id, split, result)


def _agree(parameters: dict[str, str | bool], question: Question) -> bool:
    return all(parameters.get(name, value) == value for name, value in question.parameters.items())
