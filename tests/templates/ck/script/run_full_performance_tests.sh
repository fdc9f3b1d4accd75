#!/bin/bash
# The stand-in for the script of full QA. Its calls are a few of CK's, and it has both of CK's mistakes.
. ./run_performance_tests.sh

convolution="2 1 256 256 1024 1 1 14 14 1 1 1 1 0 0 0 0"

start_log batched_gemm
profile batched_gemm 0 0 $verify 1 0 1 960 1024 1024 -1 -1 -1 -1 -1 -1 8

start_log grouped_gemm
profile grouped_gemm 1 0 $verify 1 0 1 256,512,1024,768 128,256,384,1024 128,192,256,512 \
  1024,1025,1044,1026 1024,1024,1024,1024 1025,1024,1028,1024

start_log gemm_bilinear
profile gemm_bilinear 1 0 $verify 1 0 1 960 1024 1024 -1 -1 -1 -1 1 1

start_log grouped_conv_fwd
./profile_grouped_conv_fwd.sh grouped_conv_fwd 0 1 0 $verify 1 0 1 $convolution 2>&1 | tee -a $log

start_log grouped_conv_bwd_data
profile grouped_conv_bwd_data 0 1 $verify 1 0 1 $convolution

start_log grouped_conv_bwd_weight
profile grouped_conv_bwd_weight 0 2 $verify 1 0 1 $convolution 1

start_log reduction
# CK traces these calls, so each is in the log twice.
(set -x; ../build/bin/ckProfiler reduce --half -D 64,4,280,82 -R 0,1,2,3 -O 2 -I 0 -v $verify 2 10) 2>&1 | tee -a $log

start_log splitK_gemm
profile gemm_splitk 0 0 $verify 1 0 1 960 1024 1024 -1 -1 -1 4

start_log mixed_gemm
profile gemm_splitk 4 0 $verify 2 0 1 16 16 1024 -1 -1 -1 16
profile gemm_splitk 5 0 $verify 2 0 1 16 16 1024 -1 -1 -1 16
