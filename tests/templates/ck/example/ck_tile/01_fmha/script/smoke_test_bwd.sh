#!/bin/bash
# The program always fails, which passes only on a GPU for which that is known.
set -u
program=$(find . -type f -name tile_example_fmha_bwd)
[[ -x $program ]] || exit 1
"$program" || test -f "$(dirname "$0")/fmha_bwd_known_fails_$GPU_arch.txt"
