"""A build backend that needs nothing installed, so that pip can build the stand-in without an index."""

import os
from pathlib import Path
from zipfile import ZipFile

WHEEL = "dpbench-0-py3-none-any.whl"
EXTENSION = "dpbench/benchmarks/default/black_scholes/black_scholes_sycl_native_ext/compiled.py"
INFO = {
    "METADATA": "Metadata-Version: 2.1\nName: dpbench\nVersion: 0\n",
    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "entry_points.txt": "[console_scripts]\ndpbench = dpbench.console.entry:main\n",
    "RECORD": "",
}


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with ZipFile(Path(wheel_directory, WHEEL), "w") as wheel:
        for path in Path("dpbench").rglob("*.*"):
            wheel.write(path)
        if os.getenv("DPBENCH_SYCL"):
            wheel.writestr(EXTENSION, "def black_scholes():\n    return 'right'\n")
        for name, text in INFO.items():
            wheel.writestr(f"dpbench-0.dist-info/{name}", text)
    return WHEEL
