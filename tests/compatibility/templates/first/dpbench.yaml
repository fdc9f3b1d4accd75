# Intel's dpbench: built once from this checkout, then run in one stage for each SYCL device.
#   ci-lib run                             runs every device here
#   ci-lib run -f ci.yaml -f ~/job.yaml    takes devices and settings from your own file; start several at once
#   ci-lib generate                        writes the Jenkinsfile; commit it with this file
version: 1
name: dpbench

parameters:
  BASE_IMAGE:
    type: string
    default: intel/oneapi-runtime:latest
    description: An Ubuntu image with Intel's drivers for Level Zero and OpenCL
  BENCHMARKS: {type: string, default: "", description: "Names with commas between them; empty means all"}
  IMPLEMENTATIONS: {type: string, default: "dpnp,numba_dpex_k,sycl", description: Names with commas between them}
  PRESET: {type: choice, choices: [S, M, L], description: The size of the problems}
  REPEATS: {type: string, default: "10", description: How often each benchmark is timed}

# Without perf.database, the history lies on this agent. So name one machine.
jenkins:
  agent: control

# A result's name holds none of these, so jobs that differ in them would otherwise judge each other.
perf:
  split_by: [BENCHMARKS, IMPLEMENTATIONS, PRESET, REPEATS]

images:
  sycl:
    dockerfile: docker/sycl.Dockerfile
    context: environments
    args: {BASE_IMAGE: "${BASE_IMAGE}"}

defaults: {image: sycl, agent: nogpu, timeout: 3h}

stages:
  # Every pip call has --no-index: the project of this name on PyPI is an unrelated one.
  build:
    env: {CC: icx, CXX: icpx, DPBENCH_SYCL: 1}
    run: python3 -m pip wheel --no-index --no-deps --no-build-isolation --wheel-dir ci-wheel .
    outputs: ci-wheel/*.whl
    cache: {ignore: ["*.md"], parameters: []}

  bench:
    matrix:
      DEVICE: ["level_zero:gpu:0", "opencl:gpu:0", "opencl:cpu:0"]
    needs: build
    agent: sycl
    gpu:
      vendor: other
      devices: [/dev/dri]
      check: python3 -c 'import dpctl, sys; print(dpctl.SyclDevice(sys.argv[1]).name)' "$DEVICE"
    run: python3 -m pip install --no-index --no-deps --target ci-site ci-wheel/*.whl
    # An implementation that cannot be imported is stored as unimplemented, and dpbench exits with 0.
    fail_on: Could not import module
    benchmarks:
      suite:
        format: dpbench
        # Rows name no device. Each stage has a workspace of its own, and so a database of its own.
        run: |
          PYTHONPATH=$PWD/ci-site ci-site/bin/dpbench ${BENCHMARKS:+-b "$BENCHMARKS"} -i "$IMPLEMENTATIONS" \
            -d ci-results.db run -p "$PRESET" -r "$REPEATS" --sycl-device "$DEVICE"
        result_files: ci-results.db
        remeasure: 2  # each further sample runs the whole suite
    artifacts: ci-results.db
