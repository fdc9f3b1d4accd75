# Paths are relative to the root of the checkout, and scripts start there.
version: 1
name: gemm
# The repository's other tags are those of ci_lib.
tag_prefix: gemm-v

parameters:
  BACKEND: {type: choice, choices: [cpu, hip, cuda], description: Where the library computes}
  GPU_ARCH:
    type: string
    default: gfx90a
    description: The GPU to build for and test on, such as gfx90a for hip or sm_90 for cuda
  BASE_IMAGE:
    type: string
    default: ""
    description: A Debian or Ubuntu image to build on. Empty picks a public one for the backend

images:
  toolchain:
    dockerfile: docker/example.Dockerfile
    args:
      BASE_IMAGE:
        when: BASE_IMAGE != ''
        then: ${BASE_IMAGE}
        else:
          when: BACKEND == 'hip'
          then: rocm/dev-ubuntu-22.04:6.2
          else:
            when: BACKEND == 'cuda'
            then: nvidia/cuda:12.6.3-devel-ubuntu24.04
            else: debian:12-slim

defaults:
  image: toolchain
  timeout: 15m
  # The debs install into a folder of their own, which comes before any release that the image holds.
  env:
    PATH: /opt/gemm/bin:$PATH
    LD_LIBRARY_PATH: /opt/gemm/lib:$LD_LIBRARY_PATH
    CMAKE_PREFIX_PATH: /opt/gemm:$CMAKE_PREFIX_PATH

x-test: &test
  tests:
    all: {runner: ctest, package: tests, timeout: 2m}

x-perf: &perf
  install: [library, profiler]
  benchmarks:
    gemm:
      format: ckprofiler
      run: gemm-profiler $SHAPE
      cases: {SHAPE: [512 512 512, 1024 2048 1024, 4096 4096 4096]}

x-apt: &apt
  url: {env: GEMM_APT_REPOSITORY}
  suite: stable
  key: apt-signing-key

stages:
  build:
    compiler_cache: ccache
    run:
      - cmake -G Ninja -S examples/gemm -B build/gemm -DGEMM_BACKEND="$BACKEND" -DGEMM_GPU_ARCH="$GPU_ARCH"
      # Only a release asks for the version, so that other commits can reuse a build.
      - when: version_tag
        script: cmake -DCPACK_PACKAGE_VERSION="$CI_VERSION" build/gemm
      - ninja:
          folder: build/gemm
          targets: package
          # On a branch, a change that reaches no test takes no GPU for them.
          tests: changed
          # The rest of this repository is no part of the example.
          ignore: ["/*", "!/build", "!/examples/gemm", "*.md", Jenkinsfile, client/]
    packages:
      library: build/gemm/gemm-library_*.deb
      profiler: build/gemm/gemm-profiler_*.deb
      tests: {ctest: build/gemm, files: "!build/gemm/*.deb"}
    cache: {paths: examples/gemm/**, ignore: ["*.md", ci.yaml, Jenkinsfile, client]}

  test-cpu:
    <<: *test
    when: BACKEND == 'cpu'
    shards: 2

  test-hip:
    <<: *test
    when: BACKEND == 'hip'
    agent: ${GPU_ARCH}
    gpu: {vendor: amd, arch: "${GPU_ARCH}"}

  test-cuda:
    <<: *test
    when: BACKEND == 'cuda'
    agent: ${GPU_ARCH}
    gpu: {vendor: nvidia, arch: "${GPU_ARCH}"}

  perf-hip:
    <<: *perf
    needs: test-hip
    agent: ${GPU_ARCH}
    gpu: {vendor: amd, arch: "${GPU_ARCH}"}

  perf-cuda:
    <<: *perf
    needs: test-cuda
    agent: ${GPU_ARCH}
    gpu: {vendor: nvidia, arch: "${GPU_ARCH}"}

  # Small shapes, and a wide tolerance: nothing keeps other work off a processor, as a lease does for a GPU.
  perf-cpu:
    install: [library, profiler]
    needs: test-cpu
    after: client
    benchmarks:
      gemm:
        format: ckprofiler
        run: gemm-profiler $SHAPE
        cases: {SHAPE: [128 128 128, 256 512 256]}
        metrics: {tflops: {tolerance: 50%}}

  client:
    install: library
    run: |
      cmake -S examples/gemm/client -B build/client
      cmake --build build/client
      # This stage takes no GPU, so for hip and cuda it stops at linking.
      if [ "$BACKEND" = cpu ]; then build/client/gemm-client; fi

  release-cpu:
    when: version_tag
    needs: [perf-cpu, client]
    fetch: [library, profiler]
    publish:
      apt: {<<: *apt, component: cpu}

  # One of the two benchmarking stages is skipped, and under `after` that holds nothing back.
  release-gpu:
    when: version_tag and BACKEND != 'cpu'
    needs: client
    after: [perf-hip, perf-cuda]
    fetch: [library, profiler]
    publish:
      apt: {<<: *apt, component: "${GPU_ARCH}"}
