version: 1
name: composable-kernel
main_branch: develop
fail_fast: pull_request
parameters:
  ROCMVERSION:
    type: string
    default: '7.13'
    description: The ROCm release to build with
  USE_CUSTOM_DOCKER:
    type: string
    description: Another Ubuntu 24.04 image with ROCm
  COMPILER_VERSION:
    type: string
    default: release
    description: Or therock for the latest nightly ROCm, or a branch of ROCm/llvm-project
  COMPILER_COMMIT:
    type: string
    description: A whole commit hash of ROCm/llvm-project
  BUILD_COMPILER:
    type: string
    default: clang
    description: clang, hipcc or a path
  BUILD_DOCKER:
    type: boolean
    description: Build and push the image afresh
  DISABLE_DL_KERNELS:
    type: boolean
    description: Leave out the DL kernels, which gfx1030 has otherwise
  ENFORCE_XNACK_ON:
    type: boolean
    description: Run with HSA_XNACK=1
  BUILD_GFX908:
    type: boolean
  BUILD_GFX90A:
    type: boolean
    default: 'true'
  BUILD_GFX942:
    type: boolean
    default: 'true'
  BUILD_GFX950:
    type: boolean
    default: 'true'
  BUILD_GFX103:
    type: boolean
  BUILD_GFX11:
    type: boolean
    default: 'true'
  BUILD_GFX12:
    type: boolean
    default: 'true'
  BUILD_GFX1250:
    type: boolean
    default: 'true'
  GFX1250_IMAGE:
    type: string
    description: An image to compile for gfx1250 in, if the usual one cannot
  RUN_FULL_QA:
    type: boolean
    description: Only gfx942 and gfx950, with the long list of benchmarks
  RUN_ALL_UNIT_TESTS:
    type: boolean
    description: Build and run every test, whatever has changed
  BUILD_PACKAGES:
    type: boolean
    description: Build all of CK and the client examples, as a push does
  BUILD_INSTANCES_ONLY:
    type: boolean
    description: Only compile the library, for all targets at once
  RUN_BUILDER_TESTS:
    type: boolean
    description: Add the experimental builder's tests on gfx942, gfx950 and gfx1201
  RUN_CPPCHECK:
    type: boolean
    description: Keep a report of cppcheck
  RUN_TILE_ENGINE_BASIC_TESTS:
    type: boolean
    default: 'true'
    description: Generate and run a few GEMM kernels on gfx942
  RUN_TILE_ENGINE_GEMM_TESTS:
    type: boolean
    description: The same with the full configurations, on gfx942 and gfx950
  RUN_CODEGEN_TESTS:
    type: boolean
    default: 'true'
    description: Test the code generator on gfx90a
  RUN_INDUCTOR_TESTS:
    type: boolean
    default: 'true'
    description: Test the Python package ck4inductor
  RUN_ROCM_CK_TESTS:
    type: boolean
    description: Test rocm_ck, which the checkout must have
  RUN_CK_TILE_FMHA_TESTS:
    type: boolean
    description: Run the smoke tests of ck_tile's FMHA
  RUN_GROUPED_CONV_LARGE_CASES_TESTS:
    type: boolean
    description: Test large grouped convolutions on gfx90a
  RUN_CONV_COMPREHENSIVE_DATASET:
    type: boolean
    description: Test the convolutions of PyTorch's models on gfx90a
  RUN_FULL_CONV_TILE_TESTS:
    type: boolean
    description: Test ck_tile's grouped convolutions on gfx90a
  hipTensor_test:
    type: boolean
    description: Build and test hipTensor on this CK
  hipTensor_branch:
    type: string
    description: A branch of ROCm/rocm-libraries to take hipTensor from, in place of the checkout's own
  RUN_PERFORMANCE_TESTS:
    type: boolean
    description: Run ckProfiler's benchmarks, as three of the nightly builds do
schedules:
- cron: 0 23 * * *
  parameters:
    RUN_FULL_QA: 'true'
    RUN_CK_TILE_FMHA_TESTS: 'true'
    RUN_PERFORMANCE_TESTS: 'true'
- cron: 0 22 * * *
  parameters:
    RUN_FULL_QA: 'true'
    DISABLE_DL_KERNELS: 'true'
    RUN_TILE_ENGINE_GEMM_TESTS: 'true'
    RUN_PERFORMANCE_TESTS: 'true'
- cron: 0 21 * * *
  parameters:
    RUN_GROUPED_CONV_LARGE_CASES_TESTS: 'true'
    hipTensor_test: 'true'
    RUN_PERFORMANCE_TESTS: 'true'
- cron: 0 19 * * *
  parameters:
    BUILD_DOCKER: 'true'
    COMPILER_VERSION: develop
- cron: 0 17 * * *
  parameters:
    BUILD_DOCKER: 'true'
    COMPILER_VERSION: therock
- cron: 0 15 * * *
  parameters:
    BUILD_DOCKER: 'true'
    COMPILER_VERSION: amd-staging
- cron: 0 13 * * *
  parameters:
    BUILD_INSTANCES_ONLY: 'true'
- cron: 0 11 * * *
  parameters:
    RUN_FULL_CONV_TILE_TESTS: 'true'
jenkins:
  agent: mici
store:
  url:
    env: CK_STORE
  credentials: ck-store
github:
  repository: ROCm/rocm-libraries
  credentials:
    id: ck-github
  status: true
  context: ''
  summary: Math CI Summary
  cancel_superseded: true
notify:
  webhook: ck_ci_errors_webhook_url
perf:
  database: mysql://127.0.0.1:3306/miopen_perf
  credentials: ck-database
  ssh:
    host:
      env: dbsship
    port:
      env: dbsshport
    credentials:
      id: ck-database-ssh
      kind: password
  split_by:
  - ROCMVERSION
  - USE_CUSTOM_DOCKER
  - COMPILER_VERSION
  - COMPILER_COMMIT
  - BUILD_COMPILER
  - ENFORCE_XNACK_ON
images:
  rocm:
    dockerfile: docker/rocm.Dockerfile
    args:
      BASE_IMAGE:
        when: USE_CUSTOM_DOCKER
        then: ${USE_CUSTOM_DOCKER}
        else:
          when: COMPILER_VERSION != 'therock' and (ROCMVERSION.startswith('6.') or ROCMVERSION.startswith('7.')
            and ROCMVERSION.split('.')[1] | int <= 2)
          then: rocm/dev-ubuntu-24.04:${ROCMVERSION}
          else: ubuntu:24.04
      ROCM_VERSION: ${ROCMVERSION}
      COMPILER:
        when: COMPILER_COMMIT
        then: ${COMPILER_COMMIT}
        else: ${COMPILER_VERSION}
    registry:
      env: CK_DOCKERHUB
    credentials: ck_docker_cred
    rebuild: BUILD_DOCKER
defaults:
  image: rocm
  agent: (rocmtest || miopen) && nogpu
  timeout: 5h
  container:
    network: host
    capabilities:
    - SYS_PTRACE
    security_options:
    - seccomp=unconfined
    core_dumps: true
stages:
  static:
    run:
    - bash ci/check-sources.sh
    - script: |
        cppcheck . -j "$(nproc)" --quiet --force --enable=all --file-filter='*.cpp' \
          -I include -I library/include -I profiler/include --output-file=cppcheck.log
      when: RUN_CPPCHECK
    artifacts:
    - cppcheck.log
  build:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET:
        when: ARCH == 'gfx1030'
        then: gfx10-3-generic
        else:
          when: ARCH == 'gfx1101'
          then: gfx11-generic
          else:
            when: ARCH == 'gfx1201'
            then: gfx12-generic
            else: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
      OPTIONS:
        when: ARCH == 'gfx90a'
        then: -DCK_CXX_STANDARD=17
        else:
          when: RUN_BUILDER_TESTS and ARCH in ['gfx942', 'gfx950', 'gfx1201']
          then: -DCK_EXPERIMENTAL_BUILDER=ON
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        tests: changed
        ignore:
        - '**/*.md'
        - '**/*.png'
        - '**/*.py'
        - '**/CMakeLists.txt'
        - .*
        - Dockerfile*
        - LICENSE
        - ci
        - client_example
        - codegen
        - docker
        - docs
        - python
        - script
        - example/**/script
        - test_data
        - tile_engine/**/configs
        - //projects/hiptensor
        memory_per_job: 4g
      when: not RUN_ALL_UNIT_TESTS
    - ninja:
        folder: build
        tests: all
        memory_per_job: 4g
      when: RUN_ALL_UNIT_TESTS
    - ninja:
        folder: build
        targets:
        - all
        memory_per_job: 4g
      when: trigger in ['push', 'schedule'] or BUILD_PACKAGES or hipTensor_test
    - script: DESTDIR=$PWD/staging/dev cmake --install build --component devel
      when: trigger in ['push', 'schedule'] or BUILD_PACKAGES or hipTensor_test
    - ninja:
        folder: build
        targets:
        - ckProfiler
        memory_per_job: 4g
      when: trigger in ['push', 'schedule'] or BUILD_PACKAGES or RUN_PERFORMANCE_TESTS
    - script: DESTDIR=$PWD/staging/profiler cmake --install build --component profiler
      when: trigger in ['push', 'schedule'] or BUILD_PACKAGES or RUN_PERFORMANCE_TESTS
    after:
    - static
    packages:
      tests:
        ctest: build
        files:
        - '!build/lib/*.a'
        - '!build/bin/ckProfiler'
      dev:
        tree: staging/dev
        name: composablekernel-dev
        when: trigger in ['push', 'schedule'] or BUILD_PACKAGES or hipTensor_test
      profiler:
        tree: staging/profiler
        name: composablekernel-ckprofiler
        when: trigger in ['push', 'schedule'] or BUILD_PACKAGES or RUN_PERFORMANCE_TESTS
    matrix:
    - ARCH:
      - gfx908
      - gfx90a
      - gfx942
      - gfx950
      - gfx1030
      - gfx1101
      - gfx1201
    when: |-
      not BUILD_INSTANCES_ONLY and (RUN_ALL_UNIT_TESTS
        or not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor'))
      and (ARCH in ['gfx942', 'gfx950'] or not RUN_FULL_QA) and (ARCH == 'gfx908' and BUILD_GFX908
        or ARCH == 'gfx90a' and BUILD_GFX90A
        or ARCH == 'gfx942' and BUILD_GFX942
        or ARCH == 'gfx950' and BUILD_GFX950
        or ARCH == 'gfx1030' and BUILD_GFX103
        or ARCH == 'gfx1101' and BUILD_GFX11
        or ARCH == 'gfx1201' and BUILD_GFX12)
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  test:
    agent: (rocmtest || miopen) && ${ARCH}
    timeout: 20h
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    matrix:
    - ARCH:
      - gfx908
      - gfx90a
      - gfx942
      - gfx950
      - gfx1030
      - gfx1101
      - gfx1201
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    tests:
      smoke:
        runner: ctest
        package: tests
        exclude_labels:
        - REGRESSION_TEST
        timeout: 1h
        workers: '4'
      regression:
        runner: ctest
        package: tests
        labels:
        - REGRESSION_TEST
        timeout: 3h
        workers: '4'
  client:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET:
        when: ARCH == 'gfx1030'
        then: gfx10-3-generic
        else:
          when: ARCH == 'gfx1101'
          then: gfx11-generic
          else:
            when: ARCH == 'gfx1201'
            then: gfx12-generic
            else: ${ARCH}
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -S client_example -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" \
        -DCMAKE_PREFIX_PATH="$CI_PREFIX/opt/rocm;/opt/rocm"
    - ninja:
        folder: build
        memory_per_job: 4g
    after:
    - static
    install:
    - dev
    matrix:
    - ARCH:
      - gfx908
      - gfx90a
      - gfx942
      - gfx950
      - gfx1030
      - gfx1101
      - gfx1201
    fail_on:
    - no work to do
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  compile-only:
    image:
      when: GFX1250_IMAGE
      then: ${GFX1250_IMAGE}
      else: rocm
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: 'true'
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        memory_per_job: 4g
    after:
    - static
    matrix:
    - ARCH:
      - gfx1250
    when: BUILD_GFX1250 and not RUN_FULL_QA and not BUILD_INSTANCES_ONLY and (trigger in ['push', 'schedule'] or
      BUILD_PACKAGES) and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor')
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  instances:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGETS: gfx908;gfx90a;gfx942;gfx950;gfx10-3-generic;gfx11-generic;gfx12-generic
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - cmake -B build -DGPU_ARCHS="$TARGETS" -DCMAKE_HIP_ARCHITECTURES=gfx942 -DENABLE_CLANG_CPP_CHECKS=OFF
    - ninja:
        folder: build
        memory_per_job: 8g
    after:
    - static
    when: BUILD_INSTANCES_ONLY
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  build-tile-engine:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
      OPTIONS: -DBUILD_CK_TILE_ENGINE=ON -DGEMM_UNIVERSAL_DATATYPE=fp8;fp16 -DGEMM_UNIVERSAL_LAYOUT=rcr;rrr;crr;ccr
        -DGEMM_MULTI_D_DATATYPE=fp16 -DGEMM_MULTI_D_LAYOUT=rcrr;rrrr;crrr;ccrr -DGEMM_PRESHUFFLE_DATATYPE=fp16;fp8;bf16;bf8
        -DGEMM_PRESHUFFLE_LAYOUT=rcr
      GEMM_UNIVERSAL_CONFIG_FILE:
        when: not RUN_TILE_ENGINE_GEMM_TESTS
        then: default_ci_config.json
      GEMM_MULTI_D_CONFIG_FILE:
        when: not RUN_TILE_ENGINE_GEMM_TESTS
        then: default_ci_config.json
      GEMM_PRESHUFFLE_CONFIG_FILE:
        when: not RUN_TILE_ENGINE_GEMM_TESTS
        then: default_ci_config.json
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        targets:
        - benchmark_gemm_universal_all
        - benchmark_gemm_preshuffle_all
        - benchmark_gemm_multi_d_all
        memory_per_job: 4g
    after:
    - static
    outputs:
    - build/bin/benchmark_gemm_*
    matrix:
    - ARCH:
      - gfx942
      - gfx950
    when: |-
      RUN_TILE_ENGINE_GEMM_TESTS or RUN_TILE_ENGINE_BASIC_TESTS and ARCH == 'gfx942' and not BUILD_INSTANCES_ONLY and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor',
        '/client_example', '/codegen', '/example', '/include/ck', '/library', '/profiler', '/python', '/test')
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  tile-engine:
    agent: (rocmtest || miopen) && ${ARCH}
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
      SWEEP: build --problem-sizes 1024,1024,1024 --warmup 5 --repeat 5 --verbose
    run:
    - python3 tile_engine/ops/gemm/gemm_universal/gemm_*benchmark.py $SWEEP --json universal_results.json
    - python3 tile_engine/ops/gemm/gemm_preshuffle/gemm_*benchmark.py $SWEEP --json preshuffle_results.json
    - python3 tile_engine/ops/gemm/gemm_multi_d/gemm_*benchmark.py $SWEEP --json multi_d_results.json
    needs:
    - build-tile-engine
    matrix:
    - ARCH:
      - gfx942
      - gfx950
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    - '*_results.json'
    fail_on:
    - No kernels found
    - No results to export
    - 'Successful runs: 0$'
  build-codegen:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - cmake -S codegen -B build -DCMAKE_PREFIX_PATH=/opt/rocm -DGPU_TARGETS="$TARGET"
    - ninja:
        folder: build
        targets:
        - tests
        memory_per_job: 4g
    after:
    - static
    packages:
      codegen-tests:
        ctest: build
    matrix:
    - ARCH:
      - gfx90a
    when: |-
      RUN_CODEGEN_TESTS and BUILD_GFX90A and not RUN_FULL_QA and not BUILD_INSTANCES_ONLY and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor',
        '/client_example', '/example', '/include/ck_tile', '/library/src', '/profiler', '/python', '/test',
        '/tile_engine')
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  codegen:
    agent: (rocmtest || miopen) && ${ARCH}
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    matrix:
    - ARCH:
      - gfx90a
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    tests:
      all:
        runner: ctest
        package: codegen-tests
        timeout: 1h
  inductor:
    env:
      PYTHONPATH: installed
    run:
    - python3 -m pip install --no-index --no-build-isolation --target installed .
    after:
    - static
    when: |-
      RUN_INDUCTOR_TESTS and not BUILD_INSTANCES_ONLY and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor',
        '/client_example', '/codegen', '/example', '/include/ck_tile', '/profiler', '/test', '/tile_engine')
    tests:
      all:
        runner: pytest
        path:
        - python/test
        timeout: 10m
  rocm-ck:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
      OPTIONS: -DCK_ENABLE_ROCM_CK=ON
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        targets:
        - build-smoke-rocm-ck
        memory_per_job: 4g
    after:
    - static
    matrix:
    - ARCH:
      - gfx90a
    when: RUN_ROCM_CK_TESTS
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
    tests:
      all:
        runner: ctest
        path:
        - build
        labels:
        - ROCM_CK*
        timeout: 30m
        workers: '1'
  build-fmha:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        targets:
        - tile_example_fmha_fwd
        - tile_example_fmha_bwd
        memory_per_job: 4g
    after:
    - static
    outputs:
    - build/bin/tile_example_fmha_*
    matrix:
    - ARCH:
      - gfx90a
      - gfx942
      - gfx950
      - gfx1201
    when: RUN_CK_TILE_FMHA_TESTS
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  fmha:
    agent: (rocmtest || miopen) && ${ARCH}
    timeout: 20h
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
      GPU_arch: ${ARCH}
    needs:
    - build-fmha
    matrix:
    - ARCH:
      - gfx90a
      - gfx942
      - gfx950
      - gfx1201
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    tests:
      smoke:
        runner: programs
        path:
        - example/ck_tile/01_fmha/script/smoke_test_*.sh
  build-conv-large:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        targets:
        - test_grouped_convnd_fwd_large_cases
        - test_grouped_convnd_fwd_bias_clamp_large_cases
        - test_grouped_convnd_bwd_data_large_cases
        memory_per_job: 4g
    after:
    - static
    outputs:
    - build/bin/test_*_large_cases
    matrix:
    - ARCH:
      - gfx90a
    when: RUN_GROUPED_CONV_LARGE_CASES_TESTS
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  conv-large:
    agent: (rocmtest || miopen) && ${ARCH}
    timeout: 20h
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    needs:
    - build-conv-large
    matrix:
    - ARCH:
      - gfx90a
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    tests:
      all:
        runner: gtest
        path:
        - build/bin/test_*_large_cases
  build-conv-dataset:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - ninja:
        folder: build
        targets:
        - test_grouped_convnd_fwd_dataset_xdl
        - test_grouped_convnd_bwd_data_dataset_xdl
        - test_grouped_convnd_bwd_weight_dataset_xdl
        memory_per_job: 4g
    after:
    - static
    outputs:
    - build/bin/test_*_dataset_xdl
    matrix:
    - ARCH:
      - gfx90a
    when: RUN_CONV_COMPREHENSIVE_DATASET
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  conv-dataset:
    agent: (rocmtest || miopen) && ${ARCH}
    timeout: 20h
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    run:
    - cd test_data && ./generate_test_dataset.sh small
    needs:
    - build-conv-dataset
    matrix:
    - ARCH:
      - gfx90a
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    tests:
      all:
        runner: gtest
        path:
        - build/bin/test_*_dataset_xdl
  build-conv-tile:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
        -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    - python3 experimental/grouped_convolution_tile_instances/generate_instances.py --mode=profiler
    - cmake -B build -DCK_EXPERIMENTAL_BUILDER=ON
    - ninja:
        folder: build
        targets:
        - test_grouped_convnd_fwd_tile
        - test_grouped_convnd_bwd_weight_tile
        memory_per_job: 4g
    after:
    - static
    outputs:
    - build/bin/test_*_tile
    matrix:
    - ARCH:
      - gfx90a
    when: RUN_FULL_CONV_TILE_TESTS
    fail_on:
    - Building CK for the following targets:\s*$
    cache:
      ignore:
      - /docs
      - /.github
      - /ci
      - '*.md'
      - //projects/hiptensor
      parameters: []
  conv-tile:
    agent: (rocmtest || miopen) && ${ARCH}
    timeout: 20h
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    needs:
    - build-conv-tile
    matrix:
    - ARCH:
      - gfx90a
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    tests:
      all:
        runner: gtest
        path:
        - build/bin/test_*_tile
  build-hiptensor:
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
      TARGET: ${ARCH}
      MONOREPO: https://github.com/ROCm/rocm-libraries
    compiler_cache:
      tool: ccache
      remote:
        env: CK_CCACHE_REDIS
    run:
    - |
      source=$CI_CHECKOUT/projects/hiptensor
      if [[ $hipTensor_branch || ! -d $source ]]; then
        git clone --depth 1 --filter=blob:none --sparse --branch "${hipTensor_branch:-develop}" "$MONOREPO" monorepo
        git -C monorepo sparse-checkout set projects/hiptensor shared/ctest
        source=monorepo/projects/hiptensor
      fi
      cmake -S "$source" -B build -DGPU_TARGETS="$TARGET" -DCMAKE_PREFIX_PATH="$CI_PREFIX/opt/rocm;/opt/rocm" \
        -DCMAKE_INSTALL_PREFIX=/opt/rocm -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON -DCPACK_GENERATOR=DEB \
        -DROCM_DEP_ROCMCORE=OFF
    - ninja:
        folder: build
        targets:
        - package
        memory_per_job: 4g
    after:
    - static
    packages:
      hiptensor:
      - build/hiptensor_*.deb
      - build/hiptensor-tests_*.deb
    install:
    - dev
    matrix:
    - ARCH:
      - gfx90a
    when: hipTensor_test
    cache: null
  test-hiptensor:
    agent: (rocmtest || miopen) && ${ARCH}
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    install:
    - hiptensor
    matrix:
    - ARCH:
      - gfx90a
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    fail_on:
    - HIPTENSOR_STATUS_ARCH_MISMATCH
    - unsupported host device
    tests:
      all:
        runner: ctest
        path:
        - /opt/rocm/bin/hiptensor
        exclude:
        - '* comprehensive'
        - '* full'
        - '* ffm-*'
  perf:
    agent: (rocmtest || miopen) && ${ARCH}
    timeout: 20h
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
      CK_SCRIPT:
        when: ARCH not in ['gfx90a', 'gfx942']
        then: script/run_gemm_performance_tests.sh
        else:
          when: RUN_FULL_QA
          then: script/run_full_performance_tests.sh
          else: script/run_performance_tests.sh
    run:
    - bash ci/benchmark-calls.sh check script/run_gemm_performance_tests.sh onnx_gemm
    - bash ci/benchmark-calls.sh check script/run_performance_tests.sh onnx_gemm gemm resnet50_N256 resnet50_N4
    - bash ci/benchmark-calls.sh check script/run_full_performance_tests.sh onnx_gemm gemm resnet50_N256 resnet50_N4
      batched_gemm grouped_gemm gemm_bilinear splitK_gemm mixed_gemm reduction grouped_conv_fwd grouped_conv_bwd_data
      grouped_conv_bwd_weight
    install:
    - profiler
    matrix:
    - ARCH:
      - gfx908
      - gfx90a
      - gfx942
      - gfx950
      - gfx1030
      - gfx1101
      - gfx1201
    gpu:
      vendor: amd
      arch: ${ARCH}
    when: RUN_PERFORMANCE_TESTS and ARCH != 'gfx1030'
    artifacts:
    - core
    - core.*
    benchmarks:
      onnx_gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT onnx_gemm
        case_names: ck
      gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT gemm
        case_names: ck
        when: ARCH in ['gfx90a', 'gfx942']
      resnet50_N256:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT resnet50_N256
        case_names: ck
        when: ARCH in ['gfx90a', 'gfx942']
      resnet50_N4:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT resnet50_N4
        case_names: ck
        when: ARCH in ['gfx90a', 'gfx942']
      batched_gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT batched_gemm
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      grouped_gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_gemm
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      gemm_bilinear:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT gemm_bilinear
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      splitK_gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT splitK_gemm
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      mixed_gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT mixed_gemm
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      reduction:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT reduction
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      grouped_conv_fwd:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_conv_fwd
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      grouped_conv_bwd_data:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_conv_bwd_data
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
      grouped_conv_bwd_weight:
        run: ckProfiler $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_conv_bwd_weight
        case_names: ck
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
  perf-fmha:
    agent: (rocmtest || miopen) && ${ARCH}
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: '1'
    needs:
    - build-fmha
    matrix:
    - ARCH:
      - gfx90a
      - gfx942
      - gfx950
      - gfx1201
    gpu:
      vendor: amd
      arch: ${ARCH}
    artifacts:
    - core
    - core.*
    benchmarks:
      fmha_fwd:
        run: build/bin/tile_example_fmha_fwd $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list example/ck_tile/01_fmha/script/benchmark_fwd.sh
        case_names: ck
      fmha_bwd:
        run: build/bin/tile_example_fmha_bwd $CALL
        format: ckprofiler
        cases:
        - CALL:
            command: bash ci/benchmark-calls.sh list example/ck_tile/01_fmha/script/benchmark_bwd.sh
        case_names: ck
