"""Any table with a header, as a program writes it or a spreadsheet saves it.

`header` finds where a table starts, and `records` where it ends. `rows` turns its records into results, with the help
of `names`, `numerals`, `statuses` and `summaries`.
"""

from ci_lib.perf.formats.csv.rows import read_rows
from ci_lib.perf.formats.reader import Reader

READER = Reader(rows=read_rows, failure_if_empty="no results: no header has a column for each of {metrics}")
