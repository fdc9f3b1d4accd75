#!/bin/sh
# The stand-in for FMHA's benchmark script, which finds its program below the current folder and rests after a call.
program=$(find . -name tile_example_fmha_fwd -type f)
$program -prec=fp16 -b=32 -h=32 -d=64 -s=512 -iperm=0 -operm=0 -kname=1 -v=0
sleep 3
