# The benchmarks. Their cases are the calls that CK's own scripts make in this checkout, so a call that is added to a
# script is measured from then on. ci/benchmark-calls.sh finds those calls, and corrects two suites that are wrong.

parameters:
  RUN_PERFORMANCE_TESTS:
    type: boolean
    description: Run ckProfiler's benchmarks, as three of the nightly builds do

stages:
  perf:
    extends: [each-gpu, on-gpu]
    # The benchmarks take too long on gfx1030, except for a release, whose profiler no other stage tries.
    when: version_tag or RUN_PERFORMANCE_TESTS and ARCH != 'gfx1030'
    install: profiler
    timeout: 20h
    env:
      CK_SCRIPT:
        when: ARCH not in ['gfx90a', 'gfx942']
        then: script/run_gemm_performance_tests.sh
        else:
          when: RUN_FULL_QA
          then: script/run_full_performance_tests.sh
          else: script/run_performance_tests.sh

    # A suite that is added to a script fails the stage until it is named here, and given a benchmark below.
    run:
      - bash ci/benchmark-calls.sh check script/run_gemm_performance_tests.sh onnx_gemm
      - bash ci/benchmark-calls.sh check script/run_performance_tests.sh onnx_gemm gemm resnet50_N256 resnet50_N4
      - >-
        bash ci/benchmark-calls.sh check script/run_full_performance_tests.sh onnx_gemm gemm resnet50_N256 resnet50_N4
        batched_gemm grouped_gemm gemm_bilinear splitK_gemm mixed_gemm reduction
        grouped_conv_fwd grouped_conv_bwd_data grouped_conv_bwd_weight

    # Each has the name of CK's log, which is also its name in the history.
    benchmarks:
      onnx_gemm:
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT onnx_gemm}

      gemm:
        when: ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT gemm}

      resnet50_N256:
        when: ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT resnet50_N256}

      resnet50_N4:
        when: ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT resnet50_N4}

      batched_gemm:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT batched_gemm}

      grouped_gemm:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_gemm}

      gemm_bilinear:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT gemm_bilinear}

      splitK_gemm:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT splitK_gemm}

      mixed_gemm:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT mixed_gemm}

      reduction:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT reduction}

      grouped_conv_fwd:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_conv_fwd}

      grouped_conv_bwd_data:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_conv_bwd_data}

      grouped_conv_bwd_weight:
        when: RUN_FULL_QA and ARCH in ['gfx90a', 'gfx942']
        run: ckProfiler $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list $CK_SCRIPT grouped_conv_bwd_weight}

  # This stage runs whenever FMHA's programs are built.
  perf-fmha:
    extends: [fmha-gpus, on-gpu]
    needs: build-fmha
    benchmarks:
      fmha_fwd:
        run: build/bin/tile_example_fmha_fwd $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list example/ck_tile/01_fmha/script/benchmark_fwd.sh}

      fmha_bwd:
        run: build/bin/tile_example_fmha_bwd $CALL
        format: ckprofiler
        case_names: ck
        cases:
          CALL: {command: bash ci/benchmark-calls.sh list example/ck_tile/01_fmha/script/benchmark_bwd.sh}
