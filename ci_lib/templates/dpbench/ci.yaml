# Intel's dpbench is built once from this checkout, and then run in one stage for each SYCL device.
#
#   ci-lib run                             runs every device here
#   ci-lib run -f ci.yaml -f ~/job.yaml    takes devices and settings from your own file; start several at once
#   ci-lib generate                        writes the Jenkinsfile; commit it with this file
version: 1
name: dpbench

parameters:
  BASE_IMAGE:
    type: string
    default: intel/oneapi-runtime:2024.2.1-0-devel-ubuntu22.04
    description: An Ubuntu image with Intel's drivers for Level Zero and OpenCL
  BENCHMARKS:
    type: string
    default: ""
    description: Names with commas between them; empty means all
  IMPLEMENTATIONS:
    type: string
    default: dpnp,numba_dpex_k,sycl
    description: Names with commas between them
  PRESET:
    type: choice
    choices: [S, M, L]
    description: The size of the problems
  REPEATS:
    type: string
    default: "10"
    description: How often each benchmark is timed

# Without perf.database, the history is kept on this agent, so the label must name one machine.
jenkins:
  agent: control

# A result's name holds none of these parameters, so jobs that differ in them would otherwise judge each other.
perf:
  split_by: [BENCHMARKS, IMPLEMENTATIONS, PRESET, REPEATS]

images:
  sycl:
    dockerfile: docker/sycl.Dockerfile
    context: docker
    args:
      BASE_IMAGE: ${BASE_IMAGE}

defaults:
  image: sycl
  agent: nogpu
  timeout: 3h

stages:
  # Every pip call has --no-index: the project of this name on PyPI is an unrelated one.
  build:
    env:
      CC: icx
      CXX: icpx
      CMAKE_GENERATOR: Ninja
      # Only the implementation `sycl` needs compiling. dpbench takes any value here, even 0, for "yes".
      DPBENCH_SYCL:
        when: "'sycl' in IMPLEMENTATIONS.split(',')"
        then: 1
    run: python3 -m pip wheel --no-index --no-deps --no-build-isolation --wheel-dir ci-wheel .
    outputs: ci-wheel/*.whl
    cache:
      ignore: ["*.md"]
      parameters: []

  bench:
    matrix:
      DEVICE: ["level_zero:gpu:0", "opencl:gpu:0", "opencl:cpu:0"]
    needs: build
    agent: sycl
    gpu:
      vendor: other
      devices: [/dev/dri]
      check: python3 -c 'import dpctl, sys; dpctl.SyclDevice(sys.argv[1])' "$DEVICE"
      # Each model of card has its own history.
      identify: python3 -c 'import dpctl, sys; print(dpctl.SyclDevice(sys.argv[1]).name)' "$DEVICE"
    env:
      # Each framework runs in a process of its own. With buffers, their results would appear under the wrong headings.
      PYTHONUNBUFFERED: 1
    run:
      - python3 -m pip install --no-index --no-deps --target ci-site ci-wheel/*.whl
      # dpbench passes over a name that it does not know, without a word.
      - |
        for name in ${BENCHMARKS//,/ }; do
          if [[ ! -f dpbench/configs/bench_info/$name.toml ]]; then
            echo "BENCHMARKS names '$name', but there is no dpbench/configs/bench_info/$name.toml"
            exit 1
          fi
        done
    # dpbench only warns of what it cannot import. It then stores that as unimplemented, or not at all, and exits with 0.
    fail_on:
      - Could not import module
      - "Module not found: dpbench"
    benchmarks:
      suite:
        format: dpbench
        run: |
          # On a processor that it does not know, Intel's OpenCL computes wrong answers unless it is given a target.
          if [[ $(python3 -c 'import dpctl; dpctl.get_devices()' 2>&1) == *"Unknown host CPU"* ]]; then
            export CL_CONFIG_CPU_TARGET_ARCH=${CL_CONFIG_CPU_TARGET_ARCH:-core-avx2}
          fi
          # dpbench's processes import from the current folder first, and the sources lack the compiled extensions.
          cd ci-site
          PYTHONPATH=$PWD bin/dpbench ${BENCHMARKS:+-b "$BENCHMARKS"} -i "$IMPLEMENTATIONS" \
            -d ../ci-results.db run -p "$PRESET" -r "$REPEATS" --sycl-device "$DEVICE"
        result_files: ci-results.db
        # Each further sample runs the whole suite, so only a few are allowed.
        remeasure: 2
    artifacts: ci-results.db
