"""Lists the commits among which a stage looks for its base, while the run still has a checkout to ask."""

from ci_lib.plan.model import Plan
from ci_lib.system.git import Repository

_MOST_CANDIDATES = 500


def with_base_candidates(plan: Plan, repository: Repository, main_branch: str) -> Plan:
    """Return the plan with the commits of the main branch that came before what it builds, nearest first.

    The store is asked only once a stage needs its base. By then the build of the nearest commit may have ended.
    """
    facts = plan.facts
    if not facts.revision.commit or not plan.tests_packages:
        return plan
    is_main = facts.is_branch(main_branch)
    if is_main and facts.revision.edited:
        start: str | None = facts.revision.commit
    elif is_main or facts.tag:
        start = f"{facts.revision.commit}^"
    else:
        start = facts.revision.since

    listing = None
    if start:
        listing = repository.try_run("rev-list", "--first-parent", f"--max-count={_MOST_CANDIDATES}", start, "--")
    is_change = facts.revision.edited or not (is_main or facts.tag)
    return plan.model_copy(update={"base_candidates": tuple((listing or "").split()), "is_change": is_change})
