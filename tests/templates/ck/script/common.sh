# What the stand-in's three benchmark scripts share. They take CK's arguments, and go on after a call that failed.
verify=$1 environment=$2 branch=$3 node=$4 arch=$5

# Usage: start_log SUITE
start_log() {
  log=perf_$1_$arch.log
  {
    echo "On branch  $branch"
    echo "Node name:  $node"
    echo -n "GPU_arch: "
    rocminfo | grep "Name:" | grep gfx
    rocminfo | grep "Compute Unit:"
    hipcc --version | grep "HIP version"
    echo "Environment type:  $environment"
    /opt/rocm/bin/amdclang++ --version | grep InstalledDir
  } > "$log"
}

# Usage: profile ARGUMENT...
profile() {
  ../build/bin/ckProfiler "$@" 2>&1 | tee -a "$log"
}
