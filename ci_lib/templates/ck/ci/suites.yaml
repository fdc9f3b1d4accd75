# The tests that the main build does not have. Each suite is compiled in build-<suite>, and runs in <suite>.

parameters:
  RUN_TILE_ENGINE_BASIC_TESTS:
    type: boolean
    default: true
    description: Generate and run a few GEMM kernels on gfx942
  RUN_TILE_ENGINE_GEMM_TESTS:
    type: boolean
    description: The same with the full configurations, on gfx942 and gfx950
  RUN_CODEGEN_TESTS:
    type: boolean
    default: true
    description: Test the code generator on gfx90a
  RUN_INDUCTOR_TESTS:
    type: boolean
    default: true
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

fragments:
  tile-engine-gpus:
    matrix:
      ARCH: [gfx942, gfx950]
  fmha-gpus:
    matrix:
      ARCH: [gfx90a, gfx942, gfx950, gfx1201]

# The three suites that are on by default are skipped if a change stays within folders that they do not use.
stages:
  build-tile-engine:
    extends: [tile-engine-gpus, configures-ck]
    when: >-
      RUN_TILE_ENGINE_GEMM_TESTS
      or RUN_TILE_ENGINE_BASIC_TESTS and ARCH == 'gfx942' and not BUILD_INSTANCES_ONLY
      and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor',
        '/client_example', '/codegen', '/example', '/include/ck', '/library', '/profiler', '/python', '/test')
    env:
      OPTIONS: >-
        -DBUILD_CK_TILE_ENGINE=ON
        -DGEMM_UNIVERSAL_DATATYPE=fp8;fp16 -DGEMM_UNIVERSAL_LAYOUT=rcr;rrr;crr;ccr
        -DGEMM_MULTI_D_DATATYPE=fp16 -DGEMM_MULTI_D_LAYOUT=rcrr;rrrr;crrr;ccrr
        -DGEMM_PRESHUFFLE_DATATYPE=fp16;fp8;bf16;bf8 -DGEMM_PRESHUFFLE_LAYOUT=rcr
      GEMM_UNIVERSAL_CONFIG_FILE: {when: not RUN_TILE_ENGINE_GEMM_TESTS, then: default_ci_config.json}
      GEMM_MULTI_D_CONFIG_FILE: {when: not RUN_TILE_ENGINE_GEMM_TESTS, then: default_ci_config.json}
      GEMM_PRESHUFFLE_CONFIG_FILE: {when: not RUN_TILE_ENGINE_GEMM_TESTS, then: default_ci_config.json}
    run+:
      - ninja:
          folder: build
          targets: [benchmark_gemm_universal_all, benchmark_gemm_preshuffle_all, benchmark_gemm_multi_d_all]
          memory_per_job: 4g
    outputs: build/bin/benchmark_gemm_*

  tile-engine:
    extends: [tile-engine-gpus, on-gpu]
    needs: build-tile-engine
    env:
      SWEEP: build --problem-sizes 1024,1024,1024 --warmup 5 --repeat 5 --verbose
    run:
      - python3 tile_engine/ops/gemm/gemm_universal/gemm_*benchmark.py $SWEEP --json universal_results.json
      - python3 tile_engine/ops/gemm/gemm_preshuffle/gemm_*benchmark.py $SWEEP --json preshuffle_results.json
      - python3 tile_engine/ops/gemm/gemm_multi_d/gemm_*benchmark.py $SWEEP --json multi_d_results.json
    # The scripts exit with 0 even if no kernel ran.
    fail_on: [No kernels found, No results to export, 'Successful runs: 0$']
    artifacts+: ["*_results.json"]

  build-codegen:
    extends: [only-gfx90a, compiles-for-gpu]
    when: >-
      RUN_CODEGEN_TESTS and BUILD_GFX90A and not RUN_FULL_QA and not BUILD_INSTANCES_ONLY
      and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor',
        '/client_example', '/example', '/include/ck_tile', '/library/src', '/profiler', '/python', '/test',
        '/tile_engine')
    run:
      - cmake -S codegen -B build -DCMAKE_PREFIX_PATH=/opt/rocm -DGPU_TARGETS="$TARGET"
      - ninja: {folder: build, targets: tests, memory_per_job: 4g}
    packages:
      codegen-tests: {ctest: build}

  codegen:
    extends: [only-gfx90a, on-gpu]
    tests:
      all: {runner: ctest, package: codegen-tests, timeout: 1h}

  # These tests read CK's headers as text, so they need neither a compiler nor a GPU.
  inductor:
    after: static
    when: >-
      RUN_INDUCTOR_TESTS and not BUILD_INSTANCES_ONLY
      and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor',
        '/client_example', '/codegen', '/example', '/include/ck_tile', '/profiler', '/test', '/tile_engine')
    env:
      PYTHONPATH: installed
    run: python3 -m pip install --no-index --no-build-isolation --target installed .
    tests:
      all: {runner: pytest, path: python/test, timeout: 10m}

  # These tests run on the processor, and some of them call the compiler.
  rocm-ck:
    extends: [only-gfx90a, configures-ck]
    when: RUN_ROCM_CK_TESTS
    env:
      OPTIONS: -DCK_ENABLE_ROCM_CK=ON
    run+:
      - ninja: {folder: build, targets: build-smoke-rocm-ck, memory_per_job: 4g}
    tests:
      all: {runner: ctest, path: build, labels: ROCM_CK*, workers: 1, timeout: 30m}

  build-fmha:
    extends: [fmha-gpus, configures-ck]
    when: RUN_CK_TILE_FMHA_TESTS
    run+:
      - ninja: {folder: build, targets: [tile_example_fmha_fwd, tile_example_fmha_bwd], memory_per_job: 4g}
    outputs: build/bin/tile_example_fmha_*

  fmha:
    extends: [fmha-gpus, on-gpu]
    needs: build-fmha
    timeout: 20h
    env:
      # The scripts choose their lists of known failures by this.
      GPU_arch: ${ARCH}
    tests:
      smoke: {runner: programs, path: example/ck_tile/01_fmha/script/smoke_test_*.sh}

  build-conv-large:
    extends: [only-gfx90a, configures-ck]
    when: RUN_GROUPED_CONV_LARGE_CASES_TESTS
    run+:
      - ninja:
          folder: build
          targets:
            - test_grouped_convnd_fwd_large_cases
            - test_grouped_convnd_fwd_bias_clamp_large_cases
            - test_grouped_convnd_bwd_data_large_cases
          memory_per_job: 4g
    outputs: build/bin/test_*_large_cases

  conv-large:
    extends: [only-gfx90a, on-gpu]
    needs: build-conv-large
    timeout: 20h
    tests:
      all: {runner: gtest, path: build/bin/test_*_large_cases}

  build-conv-dataset:
    extends: [only-gfx90a, configures-ck]
    when: RUN_CONV_COMPREHENSIVE_DATASET
    run+:
      - ninja:
          folder: build
          targets:
            - test_grouped_convnd_fwd_dataset_xdl
            - test_grouped_convnd_bwd_data_dataset_xdl
            - test_grouped_convnd_bwd_weight_dataset_xdl
          memory_per_job: 4g
    outputs: build/bin/test_*_dataset_xdl

  conv-dataset:
    extends: [only-gfx90a, on-gpu]
    needs: build-conv-dataset
    timeout: 20h
    # This script downloads PyTorch, and records the convolutions of some models on the GPU.
    run: cd test_data && ./generate_test_dataset.sh small
    tests:
      all: {runner: gtest, path: build/bin/test_*_dataset_xdl}

  build-conv-tile:
    extends: [only-gfx90a, configures-ck]
    when: RUN_FULL_CONV_TILE_TESTS
    run+:
      - python3 experimental/grouped_convolution_tile_instances/generate_instances.py --mode=profiler
      - cmake -B build -DCK_EXPERIMENTAL_BUILDER=ON
      - ninja:
          folder: build
          targets: [test_grouped_convnd_fwd_tile, test_grouped_convnd_bwd_weight_tile]
          memory_per_job: 4g
    outputs: build/bin/test_*_tile

  conv-tile:
    extends: [only-gfx90a, on-gpu]
    needs: build-conv-tile
    timeout: 20h
    tests:
      all: {runner: gtest, path: build/bin/test_*_tile}
