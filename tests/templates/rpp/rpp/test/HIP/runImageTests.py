"""Synthetic output, in the form of RPP's test script. Like that script, it always exits with 0."""

import argparse
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser()
for option in "--qa_mode", "--test_type", "--case_list", "--num_runs", "--batch_size":
    parser.add_argument(option, type=int)
arguments = parser.parse_args()

# The stand-in library is a JSON file that says how it behaves. The variable BEHAVE overrides it.
library = Path(__file__).parents[4] / "lib/librpp.so"
behaviour = json.loads(library.read_text()) | json.loads(os.getenv("BEHAVE", "{}"))

if arguments.qa_mode:
    print(behaviour.get("verdict", "PASSED!\nbrightness_u8_Tensor: PASSED\nReturned non-zero exit status : 250"))
else:
    repeats = f"{arguments.num_runs} times (each time with a batch size of {arguments.batch_size} images)"
    for data_type in "f32", "i8":
        function = f"case{arguments.case_list}_{data_type}_Tensor_HIP_PKD3_toPKD3"
        print(f"Running {function} {repeats} and computing mean statistics...")
        if data_type == "f32" and behaviour.get("times", True):
            print("max,min,avg wall times in ms/batch = 0.9,0.4,0.5")
