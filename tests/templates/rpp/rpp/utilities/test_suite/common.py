"""Synthetic output, in the form of RPP's test scripts. Like those of RPP 2.0, they always exit with 0."""

import argparse
import json
import os
from pathlib import Path

FUNCTIONS = {0: "brightness", 1: "gamma_correction", 2: "blend", 4: "contrast", 13: "exposure", 34: "lut", 37: "crop"}


def main(backend):
    parser = argparse.ArgumentParser()
    for option in "--qa_mode", "--test_type", "--case_list", "--num_runs", "--batch_size":
        parser.add_argument(option, type=int)
    arguments = parser.parse_args()

    # The stand-in library is a JSON file that says how it behaves. The variable BEHAVE overrides it.
    library = Path(__file__).parents[3] / "lib/librpp.so"
    behaviour = json.loads(library.read_text()) | json.loads(os.getenv("BEHAVE", "{}"))

    if arguments.qa_mode:
        compare_outputs(backend, behaviour.get("outcome", "PASSED"))
    # Other cases, such as ricap, are refused without a word.
    elif arguments.case_list in FUNCTIONS:
        print_times(backend, arguments)


def compare_outputs(backend, outcome):
    results = Path(f"QA_RESULTS_{backend}_2026-01-01_00-00-00")
    results.mkdir()
    if outcome == "nothing":
        return

    verdict = "FAILED" if outcome == "FAILED" else "PASSED"
    print("FAILED! 2/3 outputs are matching with reference outputs" if verdict == "FAILED" else "PASSED!")
    (results / "QA_results.txt").write_text(f"brightness_u8_Tensor_{backend}_PKD3_toPKD3: {verdict}\n")
    if outcome == "no reference":
        print("Could not open the reference output.")
    if outcome == "crash":
        print(f"blend_u8_Tensor_{backend}_PKD3_toPKD3 - Returned non-zero exit status : -11  ( SIGSEGV ) ")


def print_times(backend, arguments):
    repeats = f"{arguments.num_runs} times (each time with a batch size of {arguments.batch_size} images)"
    for data_type in "f32", "u8_f16":
        variant = f"{FUNCTIONS[arguments.case_list]}_{data_type}_Tensor_{backend}_PKD3_toPKD3"
        print(f"Running {variant} {repeats} and computing mean statistics...")
        # The second variant is not implemented.
        if data_type == "f32":
            print("max,min,avg wall times in ms/batch = 0.900000,0.400000,0.500000")
