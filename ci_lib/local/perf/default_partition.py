"""Finds the history that an earlier release recorded from CK's logs and tables without a `ci.yaml`.

Without a `ci.yaml`, results go under the ck template's default parameters, and the template's ROCm has moved on. The
user has changed nothing, so a history under the earlier default must go on judging their logs.
"""

from ci_lib.database.model import Database
from ci_lib.errors import Fault
from ci_lib.lifecycle.baseline import history_partition
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, LogOptions
from ci_lib.perf import history
from ci_lib.plan.planner import read_parameters

_EARLIER_DEFAULTS = {"ROCMVERSION": "6.2"}


def carry_on_default_partition(catalogue: BenchmarkCatalogue, options: LogOptions, database: Database) -> None:
    """Switch the catalogue of the default pipeline to the earlier default's history, if there is only that one."""
    pipeline = catalogue.pipeline
    earlier_parameters = read_parameters(pipeline, {**_EARLIER_DEFAULTS, **options.parameters})
    earlier_partition = history_partition(pipeline, earlier_parameters)
    if earlier_partition == catalogue.history_partition:
        return

    try:
        with history.open_history(database) as perf_history:
            earlier = perf_history.baseline(pipeline.name, catalogue.stage_ids, earlier_partition)
            if not any(earlier.series.values()):
                return
            current = perf_history.baseline(pipeline.name, catalogue.stage_ids, catalogue.history_partition)
    except Fault:
        # The command reports this when it needs the history itself.
        return
    if not any(current.series.values()):
        catalogue.history_partition = earlier_partition
