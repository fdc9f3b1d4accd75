"""A stand-in for the exporter. The model's file holds the model's name, and what the optimiser did."""

import argparse
from pathlib import Path

from onnxruntime import FLAW
from optimizer import FUSIONS

parser = argparse.ArgumentParser()
parser.add_argument("--model_name_or_path", required=True)
parser.add_argument("--output", type=Path, required=True)
# The real exporter needs a GPU for fp16.
parser.add_argument("--precision", choices=["fp32"])
parser.add_argument("--optimize_onnx", action="store_true")
parser.add_argument("--use_external_data_format", action="store_true")
arguments = parser.parse_args()

arguments.output.mkdir()
if FLAW != "no model":
    model_file = arguments.output / f"{Path(arguments.model_name_or_path).name}_beamsearch.onnx"
    model_file.write_text(f"{arguments.model_name_or_path} with {FUSIONS}")
