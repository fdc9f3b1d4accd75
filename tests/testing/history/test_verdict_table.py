"""The verdicts of a large suite fit in little memory."""

import tracemalloc

from ci_lib.testing.history.model import Verdict
from ci_lib.testing.history.verdict_table import VerdictTable


def test_it_gives_back_what_was_put_last_in_the_order_of_first_mention():
    table = VerdictTable()
    passed = Verdict("b", "passed", 0.5, 1, "node")
    failed = Verdict("a", "failed", 0.5, 2, None, "crash", "SIGSEGV")
    for verdict in (passed._replace(id="a"), passed, failed):
        table.put(verdict)
    assert list(table.items()) == [("a", failed), ("b", passed)]


def test_tests_that_end_alike_cost_little_more_than_their_ids():
    test_ids = [f"Gemm.multiplies/{number}" for number in range(20_000)]
    table = VerdictTable()
    tracemalloc.start()
    try:
        for number, test_id in enumerate(test_ids):
            table.put(Verdict(test_id, "passed", number % 100 / 1000, 1, "node"))
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 50 * len(test_ids)
