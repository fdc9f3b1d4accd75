#!/usr/bin/env bash
# Measures one config file with the arguments that hipTensor's scripts/performance use.
# The file's name gives the program.
#
#   benchmark.sh CONFIG RESULT_FILE
set -euo pipefail

config=$1
result_file=$2

if [[ $config =~ _contraction/.*/(.+)_test_params_rank([0-9]+)\.yaml$ ]]; then
    rank=${BASH_REMATCH[2]}
    program=${BASH_REMATCH[1]}_contraction_test_m${rank}n${rank}k${rank}
elif [[ $config =~ _elementwise/.*/(rank[0-9]+)_test_params\.yaml$ ]]; then
    program=${BASH_REMATCH[1]}_elementwise_permute_test
elif [[ $config =~ _elementwise/.*/(rank[0-9]+)_(.+)_test_params\.yaml$ ]]; then
    program=${BASH_REMATCH[1]}_elementwise_${BASH_REMATCH[2]}_test
elif [[ $config =~ _reduction/.*/(rank[0-9]+)_test_params\.yaml$ ]]; then
    program=${BASH_REMATCH[1]}_reduction_test
else
    echo "No program is known for $config. Add a rule for its name to $0."
    exit 1
fi

rm -f "$result_file"
"$program" -y "$config" -o "$result_file" --cold_runs 1 --hot_runs 5 -v OFF

# A program that skips all its cases, or cannot read its config, can still exit with 0.
if ! grep --quiet --no-messages -E 'BENCH|PASSED|FAILED' "$result_file"; then
    echo "$program measured nothing."
    exit 1
fi
