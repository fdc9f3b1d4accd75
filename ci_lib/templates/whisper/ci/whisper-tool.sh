# Usage: whisper-tool.sh TOOL [ARGUMENT...]
#
# Runs one of ONNX Runtime's Python tools for Whisper: convert_to_onnx or benchmark. In a checkout of ONNX Runtime it is
# the checkout's own, with its graph optimiser. Elsewhere, or with TOOLS=installed, it is that of the installed release.
set -euo pipefail

if [[ -d onnxruntime/python && ${TOOLS:-} != installed ]]; then
    tools=onnxruntime/python/tools/transformers
else
    # Python would look in the current folder first, where onnxruntime/ may be the sources.
    tools=$(python3 -c 'import sys; del sys.path[0]; import onnxruntime; print(onnxruntime.__path__[0])')/transformers
fi
script=$tools/models/whisper/$1.py
shift

echo "Running $script" >&2
PYTHONPATH=$tools${PYTHONPATH:+:$PYTHONPATH} exec python3 "$script" "$@"
