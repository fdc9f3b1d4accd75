"""Takes a picture of the report of a synthetic run.

python -m tests.report.screenshot docs/report.png
"""

import argparse
import tempfile
from pathlib import Path

from ci_lib.report.pages import write_report
from tests.report import runs
from tests.report.browser import chromium, screenshot, serving, visit

# Each of these is given the run's folder.
RUNS = {
    "pass": lambda _folder: runs.passing(),
    "failure": runs.failing_with_results,
    "inherited": runs.inheriting,
    "regression": lambda _folder: runs.regressing(),
    "builds": lambda _folder: runs.building(),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--run", choices=RUNS, default="failure")
    parser.add_argument("--scheme", choices=["light", "dark"], default="light")
    parser.add_argument("--width", type=int, default=1100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(folder) as url, chromium() as driver:
        run, baseline = RUNS[options.run](Path(folder))
        write_report(run, baseline, Path(folder))
        visit(driver, f"{url}/report/index.html", options.width, options.scheme)
        options.picture.write_bytes(screenshot(driver))


if __name__ == "__main__":
    main()
