"""A stand-in for ONNX Runtime's build. Its wheel is the installed stand-in, with the checkout's VERSION_NUMBER."""

import argparse
from pathlib import Path
from zipfile import ZipFile

import onnxruntime

parser = argparse.ArgumentParser()
for option in "build_dir", "config", "cmake_generator", "cmake_extra_defines":
    parser.add_argument(f"--{option}", required=True)
for option in "parallel", "build_wheel", "skip_tests", "skip_submodule_sync", "allow_running_as_root":
    parser.add_argument(f"--{option}", action="store_true", required=True)
parser.add_argument("--compile_no_warning_as_error", action="store_true")
arguments = parser.parse_args()

folder = Path(arguments.build_dir, arguments.config, "dist")
folder.mkdir(parents=True)
with ZipFile(folder / "onnxruntime-0-py3-none-any.whl", "w") as wheel:
    version = Path("VERSION_NUMBER").read_text().strip()
    wheel.writestr("onnxruntime/__init__.py", f"{Path(onnxruntime.__file__).read_text()}__version__ = {version!r}\n")
    wheel.writestr("onnxruntime-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: onnxruntime\nVersion: 0\n")
    wheel.writestr("onnxruntime-0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("onnxruntime-0.dist-info/RECORD", "")
