"""A stand-in for the benchmark. Its output is synthetic, and the recording holds its own text."""

import argparse
import sys
from pathlib import Path

from onnxruntime import FLAW, InferenceSession, __version__


def log(text):
    print(text, file=sys.stderr)


parser = argparse.ArgumentParser()
for option in ("benchmark-type", "model-name", "ort-model-path", "precision", "audio-path"):
    parser.add_argument(f"--{option}", required=True)
for option in ("device-id", "warmup-runs", "num-runs"):
    parser.add_argument(f"--{option}", type=int)
# The tests install a copy of this file as the release's own. Only that of 1.22 knows ROCm.
if __version__ == "1.22" and "python/tools" not in __file__:
    parser.add_argument("--device", choices=["cpu", "cuda", "rocm"])
    parser.add_argument("--tune", action="store_true")
else:
    parser.add_argument("--device", choices=["cpu", "cuda"])
arguments = parser.parse_args()

for name in ("config.json", "preprocessor_config.json"):
    Path(arguments.model_name, name).read_text()
session = InferenceSession(arguments.ort_model_path, [])
log(f"{session.model} on {arguments.device} by {__version__}, tune={vars(arguments).get('tune', False)}")
if FLAW == "falls back":
    log("Falling back to ['CPUExecutionProvider'] and retrying.")
for phase in (f"Load audio: {arguments.audio_path}", "Feature extraction: ", "\nEvaluating ONNX Runtime..."):
    log(phase)
    if not (FLAW == "no latency" and "Evaluating" in phase):
        log("Latency: 0.25 s\nThroughput: 4.0 qps")

if FLAW == "wrong words" or "fused" not in session.model:
    print(" you you you")
else:
    # A transcript has the spoken words, but its own case and punctuation.
    speech = Path(arguments.audio_path).read_text()
    print(f" {speech.replace(',', '.').title()}?")
