"""Takes a picture of a page of the trends of a synthetic history.

python -m tests.trends.screenshot docs/trends.png
"""

import argparse
import tempfile
from pathlib import Path

from ci_lib.database.model import Database
from tests.report.browser import chromium, screenshot, serving, visit
from tests.trends.histories import History, write


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--page", default="index.html")
    parser.add_argument("--scheme", choices=["light", "dark"], default="light")
    parser.add_argument("--width", type=int, default=1100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(folder) as url, chromium() as driver:
        write(Path(folder), History(Database(f"sqlite:///{folder}/history.sqlite")).with_everything())
        visit(driver, f"{url}/{options.page}", options.width, options.scheme)
        options.picture.write_bytes(screenshot(driver))


if __name__ == "__main__":
    main()
