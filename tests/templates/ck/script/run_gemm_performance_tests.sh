#!/bin/bash
# The stand-in for the script of GPUs other than gfx90a and gfx942. Its calls are a few of CK's.
. ./common.sh

start_log onnx_gemm
profile gemm 0 0 $verify 1 0 1 384 768 768 -1 -1 -1
