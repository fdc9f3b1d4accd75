#!/bin/bash
# Finds out which calls one of CK's benchmark scripts makes, so that the pipeline needs no copy of them. The script runs
# in a temporary folder, where stand-ins for the GPU programs only print their arguments. That needs no GPU.
#
#   benchmark-calls.sh list SCRIPT [SUITE]     prints the arguments of each call, or of those in perf_SUITE_<arch>.log
#   benchmark-calls.sh check SCRIPT SUITE...   fails if the script has any other suite
set -euo pipefail
shopt -s nullglob

arch=${ARCH:-gfx942}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

write_stand_ins() {
  # Every bash reads this file first. CK's scripts would go on after a command that failed, and calls would be missing.
  cat > "$scratch/stand-ins.bash" <<'END'
set -eo pipefail
../build/bin/ckProfiler() { echo "CALL $*"; }
ckProfiler() { echo "CALL $*"; }
rocminfo() { printf '%s\n' "Name: gfx000" "Compute Unit: 1"; }
hipcc() { echo "HIP version: 0"; }
/opt/rocm/bin/amdclang++() { echo "InstalledDir: none"; }
END

  # FMHA's scripts search the current folder for their programs, and sleep after each call.
  local programs=$scratch/script/stand-ins
  mkdir -p "$programs"
  printf '#!/bin/sh\necho "CALL $*"\n' | tee "$programs/tile_example_fmha_fwd" > "$programs/tile_example_fmha_bwd"
  printf '#!/bin/sh\n' > "$programs/sleep"
  chmod +x "$programs"/*
}

# Leaves the script's logs in $scratch/script, and all that it printed in $scratch/output.
run_script() {
  [[ -f $script ]] || fail "there is no $script in $PWD"
  write_stand_ins
  cp "$(dirname "$script")"/*.sh "$scratch/script"
  # The arguments are the verify switch, the environment's name, the branch, the node and the architecture.
  (
    cd "$scratch/script"
    export BASH_ENV=$scratch/stand-ins.bash PATH=$PWD/stand-ins:$PATH
    bash "${script##*/}" 0 CI develop node "$arch"
  ) > "$scratch/output" 2>&1 < /dev/null || fail "$script failed: $(tail -n 3 "$scratch/output")"
}

calls_in() {
  sed -n 's/^CALL //p' /dev/null "$@"
}

# Two of CK's suites are wrong. Each correction applies only to a call that has the mistake.
correct_calls() {
  local is_swapped=0
  if grep -qs '$INDEXTYPE  *$LAYOUT' "$scratch/script/profile_grouped_conv_fwd.sh"; then
    is_swapped=1
  fi
  awk -v is_swapped=$is_swapped '
    # ckProfiler takes the layout and then the index type. CK asks for index type 0, but passes it first.
    $1 == "grouped_conv_fwd" && is_swapped && $3 == 0 {
      $3 = $4
      $4 = 0
    }
    # ckProfiler needs the split-K after the sizes, of which each dimension has six. With 1 it does not split.
    $1 == "grouped_conv_bwd_data" && NF == 12 + 6 * $8 {
      $(NF + 1) = 1
    }
    { print }
  '
}

list_calls() {
  local source=$scratch/output
  if [[ $# -gt 0 ]]; then
    source=$scratch/script/perf_$1_$arch.log
    [[ -f $source ]] || fail "$script has no suite $1. Remove that benchmark from ci/benchmarks.yaml, or rename it."
  fi
  grep -q '^CALL ' "$source" || fail "$script made no call${1:+ for the suite $1}"
  calls_in "$source" | correct_calls
}

check_suites() {
  local logs=("$scratch"/script/perf_*.log) log suite
  for log in "${logs[@]}"; do
    suite=$(basename "$log" .log)
    suite=${suite#perf_}
    suite=${suite%"_$arch"}
    if [[ " $* " != *" $suite "* ]]; then
      fail "$script has a new suite, $suite. In ci/benchmarks.yaml, add a benchmark for it and name it in this check."
    fi
  done
  if (( $(calls_in "$scratch/output" | wc -l) > $(calls_in "${logs[@]}" | wc -l) )); then
    fail "$script makes calls that go into no perf_<suite>_<arch>.log, so no benchmark would measure them"
  fi
}

[[ $# -ge 2 && $1 =~ ^(list|check)$ ]] || fail "usage: ${0##*/} list SCRIPT [SUITE], or check SCRIPT SUITE..."
action=$1
script=$2
shift 2
run_script
if [[ $action == list ]]; then
  list_calls "$@"
else
  check_suites "$@"
fi
