#!/bin/bash
# As in CK, the layout and the index type are passed on in the wrong order.
LAYOUT=$3
INDEXTYPE=$4
../build/bin/ckProfiler $1 $2 $INDEXTYPE $LAYOUT "${@:5}"
