"""Print the coverage of each package of ci_lib, from the JSON report of coverage.py.

usage: python .ci/coverage_summary.py REPORT
"""

import json
import sys
from collections import Counter
from pathlib import Path


def package_of(path: str) -> str:
    """Return the package right below ci_lib that holds a file, or ci_lib itself."""
    folders = Path(path).parent.parts
    return ".".join(folders[:2])


def print_row(name: str, covered: int, statements: int) -> None:
    print(f"{name:20}{covered / statements:5.0%} of {statements:6,} statements")


def main(report_path: str) -> None:
    report = json.loads(Path(report_path).read_text())
    covered = Counter()
    statements = Counter()
    for path, measured in report["files"].items():
        package = package_of(path)
        covered[package] += measured["summary"]["covered_lines"]
        statements[package] += measured["summary"]["num_statements"]

    print("Coverage, without what ran only in subprocesses:")
    for package in sorted(statements):
        if statements[package]:
            print_row(package, covered[package], statements[package])
    print_row("total", covered.total(), statements.total())


if __name__ == "__main__":
    main(sys.argv[1])
