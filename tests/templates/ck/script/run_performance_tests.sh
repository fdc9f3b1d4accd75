#!/bin/bash
# The stand-in for the script of an ordinary nightly build. Its calls are a few of CK's.
. ./run_gemm_performance_tests.sh

start_log gemm
profile gemm 0 0 $verify 1 0 1 960 1024 1024 -1 -1 -1
profile gemm 1 1 $verify 1 0 1 960 2048 2048 -1 -1 -1

for batch in 256 4; do
  start_log resnet50_N$batch
  profile conv_fwd_bias_relu 1 1 1 1 $verify 1 0 1 $batch 64 3 7 7 224 224 2 2 1 1 3 3 3 3
done
