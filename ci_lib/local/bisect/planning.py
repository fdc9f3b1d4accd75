"""Plans one commit: the stage that runs the test or the benchmark, and no more building than that needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ci_lib.config.model import Pipeline
from ci_lib.config.packages import CTestFolder
from ci_lib.config.steps import Step
from ci_lib.errors import UsageError
from ci_lib.lifecycle.start import make_plan, unknown_changes
from ci_lib.local.bisect.model import ChosenBenchmark, ChosenTest, Question
from ci_lib.local.shell import find_single_job
from ci_lib.plan.model import BuildContext, Job, Plan, TestChoice
from ci_lib.plan.subset import subset, with_job, with_stage
from ci_lib.results.run import Revision


@dataclass(frozen=True)
class CommitPlan:
    """How one commit is built and run, by its own configuration."""

    commit: str
    pipeline: Pipeline
    plan: Plan
    # The job that runs the test or the benchmark, and nothing else.
    job: Job

    @property
    def producers(self) -> list[Job]:
        """The jobs whose files lead to `job`, each after those whose files it takes."""
        return [job for job in self.plan.jobs.values() if job.action == "run" and job.id != self.job.id]

    def packages_taken_from(self, producer: Job) -> set[str]:
        """Return the ids of the producer's packages that any job takes."""
        inputs = [package for job in self.plan.jobs.values() for package in job.package_inputs]
        return {package.package for package in inputs if package.producer == producer.id}


def plan_stage(
    pipeline: Pipeline,
    stage: str,
    subject: ChosenTest | ChosenBenchmark,
    parameters: Mapping[str, str | bool],
    facts: BuildContext,
    run_id: str | None = None,
) -> Plan:
    benchmarks = [subject.name] if isinstance(subject, ChosenBenchmark) else []
    plan = make_plan(pipeline, parameters, facts, unknown_changes, stages=[stage], benchmarks=benchmarks, run_id=run_id)
    return plan.model_copy(update={"sets_baseline": False, "fail_fast": False})


def plan_commit(pipeline: Pipeline, question: Question, revision: Revision, run_id: str) -> CommitPlan:
    """Raises UsageError if the commit's configuration cannot run the stage."""
    parameters = {name: value for name, value in question.parameters.items() if name in pipeline.parameters}
    facts = question.facts.model_copy(update={"revision": revision})
    plan = plan_stage(pipeline, question.cell_id, question.subject, parameters, facts, run_id)
    job = _narrowed(find_single_job(plan, question.cell_id), question.subject)
    plan = subset(with_job(plan, job), [job.id], {}, inputs_only=True)
    plan = plan.model_copy(update={"jobs": {other.id: _reusing_image(other) for other in plan.jobs.values()}})
    return CommitPlan(str(revision.commit), pipeline, plan, plan.jobs[job.id])


def _reusing_image(job: Job) -> Job:
    """A nightly build may rebuild its images, which a bisect must not do each time that it sets a stage up."""
    if job.image is None:
        return job
    return job.model_copy(update={"image": job.image.model_copy(update={"rebuild": None})})


def _narrowed(job: Job, subject: ChosenTest | ChosenBenchmark) -> Job:
    job = with_stage(job, cache=None, allow_failure=False, packages={}, outputs=[], artifacts=[], junit=[])
    job = job.model_copy(update={"shard": None})
    if isinstance(subject, ChosenBenchmark):
        if subject.name not in job.stage.benchmarks:
            raise UsageError(f"{job.cell_id} has no benchmark {subject.name!r}")
        return with_stage(job, tests={}, benchmarks={subject.name: job.stage.benchmarks[subject.name]})

    suites = job.stage.tests
    if subject.suite in suites:
        suites = {subject.suite: suites[subject.suite]}
    # A retry would hide a failure. A test that hangs must count as failed, and not end the stage.
    suites = {
        name: suite.model_copy(update={"retries": 0, "timeout": suite.timeout or job.stage.timeout})
        for name, suite in suites.items()
    }
    choice = TestChoice(ids=dict.fromkeys(suites, (subject.id,)))
    return with_stage(job, tests=suites, benchmarks={}).model_copy(update={"test_choice": choice})


def for_building(planned: CommitPlan, producer: Job, test_names: Collection[str]) -> Job:
    """Return the producer without the work that the bisect has no use for.

    `test_names` are the id of the test and, if it is known, the name of its program.
    """
    job = producer
    if job.stage.tests or job.stage.benchmarks:
        # The fault that is searched for may well fail these too, and the commit would then have no packages.
        job = with_stage(job, tests={}, benchmarks={})
    job = _building_only(test_names, job, planned)
    # What a job makes with less work must never be stored as the whole.
    return job if job is producer else with_stage(job, cache=None)


def _building_only(test_names: Collection[str], job: Job, planned: CommitPlan) -> Job:
    """Return the job with its last `ninja` step for a `ctest` package limited to the named tests, if that is safe."""
    taken_ids = planned.packages_taken_from(job)
    packages = {name: source for name, source in job.stage.packages.items() if job.package_id(name) in taken_ids}
    position = _position_of_test_build(job)
    if position is None or job.stage.outputs:
        return job
    step = job.stage.run[position]
    assert isinstance(step, Step)
    assert step.ninja
    package = str(job.package_of_tests_in(step.ninja.folder))
    later_steps = _without_steps_for_other_packages(job.stage.run[position + 1 :], job, packages, planned.pipeline)

    # With `tests: changed`, a project has shown that its other steps and packages do without any one test.
    is_last_work = not later_steps and packages.keys() == {package}
    if step.ninja.tests != "changed" and not is_last_work:
        return job
    if package in packages and not _is_used_only_through_suites(package, job, planned):
        return job

    narrowed_step = step.model_copy(update={"ninja": step.ninja.model_copy(update={"tests": "all"})})
    job = with_stage(job, run=[*job.stage.run[:position], narrowed_step, *later_steps], packages=packages)
    return job.model_copy(update={"only_tests": {step.ninja.folder: tuple(test_names) if package in packages else ()}})


def _position_of_test_build(job: Job) -> int | None:
    for position, step in reversed(list(enumerate(job.stage.run))):
        ninja = step.ninja if isinstance(step, Step) else None
        # A step with neither `tests` nor `targets` builds the tests among Ninja's default targets.
        if ninja and job.package_of_tests_in(ninja.folder) and (ninja.tests != "none" or not ninja.targets):
            return position
    return None


def _without_steps_for_other_packages(
    steps: Sequence[str | Step], job: Job, kept_packages: Collection[str], pipeline: Pipeline
) -> list[str | Step]:
    """Leave out each step that has the same condition as a package that is not made, and as none that is."""
    written_packages = pipeline.stage(job.id.partition(".")[0]).packages
    conditions = {name: source.when for name, source in written_packages.items() if not isinstance(source, list)}
    kept_conditions = {condition for name, condition in conditions.items() if name in kept_packages}
    unwanted_conditions = set(conditions.values()) - kept_conditions - {None}
    return [step for step in steps if not (isinstance(step, Step) and step.when in unwanted_conditions)]


def _is_used_only_through_suites(package: str, job: Job, planned: CommitPlan) -> bool:
    """Return whether the package's programs run only as CTest's tests. A suite with a `path` may name any of them."""
    assert isinstance(job.stage.packages[package], CTestFolder)
    package_id = job.package_id(package)
    for producer in planned.producers:
        if any(taken.package == package_id for taken in producer.package_inputs):
            return False
    suites = planned.job.stage.tests.values()
    return bool(suites) and all(suite.package for suite in suites)
