"""A stand-in for rocAL's bindings. Each library is a JSON file that says how its RPP behaves."""

import json
from pathlib import Path

BUILT_ON = json.loads(Path(__file__).with_name("librocal.so").read_text())
RPP = json.loads(Path(__file__).with_name("librpp.so").read_text())
assert BUILT_ON == RPP, "rocAL was built on another RPP than the one that is installed"
