"""The history of outcomes behaves the same on every real database."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from ci_lib.costs.access import add_builds
from ci_lib.database import schema
from ci_lib.errors import ServiceFault
from ci_lib.outcomes import reader, tables, writer
from ci_lib.outcomes.access import add_outcomes
from ci_lib.outcomes.model import Incident
from ci_lib.perf.history import open_engine
from tests.outcomes.records import outcome, outcomes_in
from tests.perf.history.test_databases import execute
from tests.testing.history.test_databases import AWKWARD_IDS


def runs_in(database, pipeline="project"):
    return [each.run for each in outcomes_in(database, pipeline)]


def test_migrations_make_the_table_and_finish_what_stopped_half_way(database):
    add_outcomes(database, "project", [])
    execute(database, "DELETE FROM ci_lib_outcome_version")
    add_outcomes(database, "project", [])

    with open_engine(database) as engine, engine.connect() as session:
        context = MigrationContext.configure(session, opts={"version_table": schema.OUTCOMES.version_table})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == ScriptDirectory(str(schema.OUTCOMES.scripts)).get_current_head()


def test_a_newer_format_is_refused_but_leaves_the_other_histories_usable(database):
    add_outcomes(database, "project", [])
    execute(database, "UPDATE ci_lib_outcome_version SET version_num = '9999'")

    with pytest.raises(ServiceFault, match="a newer ci-lib wrote it"):
        add_outcomes(database, "project", [outcome(1)])
    add_builds(database, [])


def test_any_name_stays_text(database):
    faults = [Incident(stage="test", node=name, blame="node", reason=name) for name in AWKWARD_IDS]
    recorded = outcome(1, branch="it's\0🚀", attempts=dict.fromkeys(AWKWARD_IDS, 1), faults=faults)

    add_outcomes(database, "it's 🚀", [recorded])

    assert outcomes_in(database, "it's 🚀") == [recorded]


def test_runs_come_back_once_and_in_order_even_if_an_id_is_used_again(database, monkeypatch):
    monkeypatch.setattr(reader, "_RUNS_IN_BATCH", 2)

    add_outcomes(database, "project", [outcome(3), outcome(1), outcome(3), outcome(2), outcome(4, run="1")])

    assert runs_in(database) == ["1", "2", "3", "1"]


def test_recording_prunes_its_own_pipeline_by_count_and_by_age(database, monkeypatch):
    monkeypatch.setattr(writer, "MOST_RUNS", 3)
    add_outcomes(database, "other", [outcome(0)])

    add_outcomes(database, "project", map(outcome, range(5)))
    assert runs_in(database) == ["2", "3", "4"]

    add_outcomes(database, "project", [outcome(369)])
    assert runs_in(database) == ["4", "369"]
    assert runs_in(database, "other") == ["0"]
