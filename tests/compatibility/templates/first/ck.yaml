# Composable Kernel: compiled once for each architecture, on agents without a GPU, then tested from its debs.
#   ci-lib run test.gfx90a    builds and tests one architecture here; it needs none of the services below
#   ci-lib generate           writes the Jenkinsfile; commit it with this file
version: 1
name: composable-kernel
main_branch: develop

parameters:
  BUILD_DOCKER: {type: boolean, description: Build and push the image afresh}
  USE_CUSTOM_DOCKER: {type: string, description: Another Ubuntu image with ROCm}
  ROCMVERSION: {type: string, default: "6.2", description: The ROCm release to build with}
  COMPILER_VERSION: {type: string, default: release, description: Or a branch of ROCm/llvm-project}
  COMPILER_COMMIT: {type: string, description: A commit of ROCm/llvm-project}
  BUILD_COMPILER: {type: string, default: clang, description: "clang, hipcc or a path"}
  RUN_FULL_QA: {type: boolean, description: Add gfx908 and gfx942; verify all benchmarks}
  RUN_PERFORMANCE_TESTS: {type: boolean, default: true, description: Run the benchmarks}
  TEST_NODE_PERFORMANCE: {type: boolean, description: "Only measure, on gfx90a"}
  RUN_CPPCHECK: {type: boolean, description: Run cppcheck}
  RUN_CK_TILE_FMHA_TESTS: {type: boolean, description: Test ck_tile FMHA}
  RUN_CK_TILE_GEMM_TESTS: {type: boolean, description: Test ck_tile GEMM}
  RUN_GROUPED_CONV_LARGE_CASES_TESTS: {type: boolean}
  BUILD_INSTANCES_ONLY: {type: boolean, description: Only compile the library}
  BUILD_GFX12: {type: boolean, description: Add gfx1201 (needs ROCm 6.3)}
  ENFORCE_XNACK_ON: {type: boolean, description: Run with HSA_XNACK=1}
  hipTensor_test: {type: boolean, description: Build and test hipTensor on this CK}
  hipTensor_branch: {type: string, default: mainline}

schedules:
  - {cron: 0 23 * * *, parameters: {RUN_FULL_QA: true, RUN_CK_TILE_FMHA_TESTS: true, RUN_CK_TILE_GEMM_TESTS: true}}
  - {cron: 0 21 * * *, parameters: {hipTensor_test: true}}
  - {cron: 0 19 * * *, parameters: {BUILD_DOCKER: true, COMPILER_VERSION: amd-staging}}
  - {cron: 0 17 * * *, parameters: {BUILD_DOCKER: true, COMPILER_VERSION: amd-mainline-open}}

jenkins: {agent: mici, on_fault: {job: reboot-slaves, parameter: server}}
github: {repository: ROCm/composable_kernel, credentials: ck-github, status: true, context: "Jenkins - "}
store: {url: {env: CK_STORE}, credentials: ck-store}
perf:
  database: mysql://127.0.0.1:3306/miopen_perf  # as the SSH host sees it
  credentials: ck-database
  ssh: {host: {env: dbsship}, port: {env: dbsshport}, credentials: {id: ck-database-ssh, kind: password}}
  split_by: [ROCMVERSION, USE_CUSTOM_DOCKER, COMPILER_VERSION, COMPILER_COMMIT, BUILD_COMPILER, ENFORCE_XNACK_ON]

images:
  rocm:
    dockerfile: docker/rocm.Dockerfile
    args:
      BASE_IMAGE: {when: USE_CUSTOM_DOCKER, then: "${USE_CUSTOM_DOCKER}", else: "rocm/dev-ubuntu-22.04:${ROCMVERSION}"}
      LLVM_REF: {when: COMPILER_COMMIT, then: "${COMPILER_COMMIT}", else: "${COMPILER_VERSION}"}
    registry: {env: CK_DOCKERHUB}
    credentials: docker_test_cred
    rebuild: BUILD_DOCKER

defaults:
  image: rocm
  agent: (rocmtest || miopen) && nogpu
  timeout: 5h
  env: {CCACHE_COMPILERCHECK: "%compiler% --version"}  # hipcc is the same file whichever clang it calls
  container: {capabilities: SYS_PTRACE, security_options: seccomp=unconfined, core_dumps: true}

x-facts: &facts |
  . /etc/os-release
  echo "$CI_NODE: $PRETTY_NAME, kernel $(uname -r), ROCm $(cat /opt/rocm/.info/version 2>/dev/null || echo unknown)"
# CK picks its tests by GPU_TARGETS, so a build for several architectures holds tests that some cannot run.
x-each-arch: &each-arch {matrix: {ARCH: [gfx908, gfx90a, gfx942, gfx1030, gfx1101, gfx1201]}}
x-compile: &compile  # a stage sets CMake's OPTIONS and TARGETS
  timeout: 20h
  cache: {ignore: [/docs, "*.md", /ci.yaml, /Jenkinsfile], parameters: BUILD_COMPILER}
  compiler_cache: {tool: ccache, remote: {env: CK_CCACHE_REDIS}}
  run:
    - *facts
    - &cmake |
      cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER="${BUILD_COMPILER/%clang/clang++}" $OPTIONS \
        -DCMAKE_PREFIX_PATH="$CI_PREFIX/opt/rocm;/opt/rocm" -DCMAKE_INSTALL_PREFIX=/opt/rocm -DCPACK_GENERATOR=DEB
      jobs=$(( ($(nproc) + 1) / 2 ))  # clang runs out of memory on more
      cmake --build build --parallel $(( jobs < 64 ? jobs : 64 )) --target $TARGETS
x-on-gpu: &on-gpu
  agent: (rocmtest || miopen) && ${ARCH}
  gpu: {vendor: amd, arch: "${ARCH}"}
  env: &hsa {HSA_ENABLE_SDMA: 0, HSA_XNACK: {when: ENFORCE_XNACK_ON, then: 1}}
  artifacts: [core, core.*]

stages:
  static:
    when: not TEST_NODE_PERFORMANCE
    run: |
      git ls-files -z '*.h' '*.hpp' '*.cpp' '*.h.in' '*.hpp.in' '*.cpp.in' '*.cl' |
        xargs -0 -n 50 -P "$(nproc)" "$(command -v clang-format-12 || echo clang-format)" --dry-run --Werror
      if $RUN_CPPCHECK; then cppcheck . -q -j "$(nproc)" --force --error-exitcode=1 -I{,library/,profiler/}include; fi

  build:  # a stage that takes its packages is skipped with it
    <<: [*each-arch, *compile]
    after: static
    when: >-
      not BUILD_INSTANCES_ONLY and not only_changed('/docs', '*.md') and (ARCH == 'gfx90a' or not TEST_NODE_PERFORMANCE
      and (ARCH in ['gfx1030', 'gfx1101'] or (BUILD_GFX12 if ARCH == 'gfx1201' else RUN_FULL_QA)))
    env:
      TARGETS: package
      OPTIONS: {when: "ARCH.startswith('gfx9')", then: "-DBUILD_DEV=Off -DGPU_TARGETS=${ARCH}",
        else: "-DBUILD_DEV=Off -DGPU_TARGETS=${ARCH} -DDL_KERNELS=ON"}
    packages:
      dev: build/composablekernel-dev_*.deb
      tests: build/composablekernel-tests_*.deb
      profiler: build/composablekernel-ckprofiler_*.deb
  instances:
    <<: *compile
    after: static
    when: BUILD_INSTANCES_ONLY
    env: {TARGETS: all, OPTIONS: -DGPU_ARCHS=gfx908;gfx90a;gfx942;gfx1030;gfx1100;gfx1101;gfx1102}
  client:
    <<: [*each-arch, *compile]
    when: not TEST_NODE_PERFORMANCE
    install: dev
    env: {TARGETS: all, OPTIONS: "-S client_example -DGPU_TARGETS=${ARCH}"}

  test:
    <<: [*each-arch, *on-gpu]
    when: not TEST_NODE_PERFORMANCE
    install: tests
    run:
      - *facts
      - |
        mkdir -p reports
        for program in "$CI_PREFIX"/opt/rocm/bin/test_*; do
          name=${program##*/} report=$PWD/reports/${program##*/}.xml failure=; echo "== $name"
          GTEST_OUTPUT=xml:$report timeout -k 1m 1h "$program" || failure="<failure message='exit status $?'/>"
          # GoogleTest writes its own report. A bare program or a crash becomes one test case.
          if [[ ! -s $report ]] || { [[ $failure ]] && ! grep -q '<failure' "$report"; }; then
            echo "<testsuite><testcase classname='$name' name='main'>$failure</testcase></testsuite>" > "$report"
          fi
        done
    junit: reports/*.xml

  build-suites:  # their programs are in no package
    <<: [&suites {matrix: {ARCH: [gfx90a, gfx942]}}, *compile]
    after: static
    when: RUN_CK_TILE_FMHA_TESTS or RUN_CK_TILE_GEMM_TESTS or (RUN_GROUPED_CONV_LARGE_CASES_TESTS and ARCH == 'gfx90a')
    env: {OPTIONS: "-DBUILD_DEV=Off -DGPU_TARGETS=${ARCH}", TARGETS: tile_example_fmha_fwd tile_example_fmha_bwd
      tile_example_gemm_basic test_grouped_convnd_fwd_large_cases_xdl}
    outputs: build/bin
  suites:
    <<: [*suites, *on-gpu]
    needs: build-suites
    run:  # without -e the scripts go on after a call that failed, and exit 0
      - *facts
      - if $RUN_CK_TILE_FMHA_TESTS; then for s in example/ck_tile/01_fmha/script/smoke_test_*; do bash -e $s; done; fi
      - if $RUN_CK_TILE_GEMM_TESTS; then bash -e example/ck_tile/03_gemm/script/smoke_test.sh; fi
      - if $RUN_GROUPED_CONV_LARGE_CASES_TESTS; then build/bin/test_grouped_convnd_fwd_large_cases_xdl; fi
    fail_on: ["valid:n", "result is: ?fail"]

  build-hiptensor:
    <<: [&hiptensor {matrix: {ARCH: gfx90a}}, *compile]
    when: hipTensor_test
    install: dev
    cache: false  # the branch moves
    env: {URL: https://github.com/ROCm/hipTensor, TARGETS: package, OPTIONS: "-S hipTensor -DAMDGPU_TARGETS=${ARCH}"}
    run: [*facts, git clone --depth 1 --branch "$hipTensor_branch" "$URL" hipTensor, *cmake]
    packages: {hiptensor: [build/hiptensor_*.deb, build/hiptensor-tests_*.deb]}
  test-hiptensor:
    <<: [*hiptensor, *on-gpu]
    install: hiptensor
    run:  # CTest writes where it starts, and the installed folder is root's
      - *facts
      - echo "subdirs(\"$CI_PREFIX/opt/rocm/bin/hiptensor\")" > CTestTestfile.cmake
      - ctest --output-on-failure --output-junit hiptensor.xml
    junit: hiptensor.xml
    fail_on: '\*\*\*Skipped'  # as a test is on a GPU that it was not built for

  # CK's own calls in CK's own order, repeats included: that is how `ci-lib perf` names the results in its old logs
  # and tables. A repeat runs once. History knows a case by its axes, so editing one starts a new series.
  perf:
    <<: *on-gpu
    matrix: {ARCH: [gfx908, gfx90a, gfx942]}
    when: RUN_PERFORMANCE_TESTS or TEST_NODE_PERFORMANCE
    install: profiler
    timeout: 20h
    env: {<<: *hsa, VERIFY: {when: RUN_FULL_QA, then: 1, else: 0}}
    run: *facts
    benchmarks:
      gemm:  # SHAPE is M, N, K and the strides
        format: ckprofiler
        run: ckProfiler gemm $DTYPE $LAYOUT $VERIFY 1 0 1 $SHAPE
        cases: {LAYOUT: [0, 1, 2, 3], DTYPE: [0, 1, 2, 3], SHAPE: [
          960 1024 1024 -1 -1 -1, 960 2048 2048 -1 -1 -1, 1920 1024 2048 -1 -1 -1, 1920 2048 2048 -1 -1 -1,
          3840 4096 4096 -1 -1 -1, 7680 8192 8192 -1 -1 -1, 832 1024 1024 -1 -1 -1, 832 2048 2048 -1 -1 -1,
          1664 1024 2048 -1 -1 -1, 1664 2048 2048 -1 -1 -1, 3328 4096 4096 -1 -1 -1, 6656 8192 8192 -1 -1 -1,
          1280 1408 1024 -1 -1 -1, 1280 2816 2048 -1 -1 -1, 2560 1408 2048 -1 -1 -1, 2560 2816 2048 -1 -1 -1,
          5120 5632 4096 -1 -1 -1, 7040 8192 8192 -1 -1 -1, 1024 1024 1024 1024 1024 1024,
          2048 2048 2048 2048 2048 2048, 4096 4096 4096 4096 4096 4096, 8192 8192 8192 8192 8192 8192,
          1024 1024 1024 1056 1056 1056, 2048 2048 2048 2080 2080 2080, 4096 4096 4096 4128 4128 4128,
          8192 8192 8192 8224 8224 8224, 1024 1024 1024 1088 1088 1088, 2048 2048 2048 2112 2112 2112,
          4096 4096 4096 4160 4160 4160, 8192 8192 8192 8256 8256 8256]}
      resnet50_N256: &resnet  # LAYER is the fusion, K, C, the filter's size, the image's size, stride and padding
        format: ckprofiler
        run: |
          set -- $LAYER
          ckProfiler conv_fwd_bias_$1 1 1 1 1 $VERIFY 1 0 1 $N $2 $3 $4 $4 $5 $5 $6 $6 1 1 $7 $7 $7 $7
        cases: {N: 256, LAYER: &layers [
          relu 64 3 7 224 2 3, relu 64 64 1 56 1 0, relu 64 64 3 56 1 1, relu 256 64 1 56 1 0, relu 64 256 1 56 1 0,
          relu 64 64 3 56 1 1, relu_add 256 64 1 56 1 0, relu 64 256 1 56 1 0, relu 64 64 3 56 1 1,
          relu_add 256 64 1 56 1 0, relu 128 256 1 56 1 0, relu 128 128 3 56 2 1, relu 512 128 1 28 1 0,
          relu 128 512 1 28 1 0, relu 128 128 3 28 1 1, relu_add 512 128 1 28 1 0, relu 128 512 1 28 1 0,
          relu 128 128 3 28 1 1, relu_add 512 128 1 28 1 0, relu 128 512 1 28 1 0, relu 128 128 3 28 1 1,
          relu_add 512 128 1 28 1 0, relu 256 512 1 28 1 0, relu 256 256 3 28 2 1, relu 1024 256 1 14 1 0,
          relu 256 1024 1 14 1 0, relu 256 256 3 14 1 1, relu_add 1024 256 1 14 1 0, relu 256 1024 1 14 1 0,
          relu 256 256 3 14 1 1, relu_add 1024 256 1 14 1 0, relu 256 1024 1 14 1 0, relu 256 256 3 14 1 1,
          relu_add 1024 256 1 14 1 0, relu 256 1024 1 14 1 0, relu 256 256 3 14 1 1, relu_add 1024 256 1 14 1 0,
          relu 256 1024 1 14 1 0, relu 256 256 3 14 1 1, relu_add 1024 256 1 14 1 0, relu 512 1024 1 14 1 0,
          relu 512 512 3 14 2 1, relu 2048 512 1 7 1 0, relu 512 2048 1 7 1 0, relu 512 512 3 7 1 1,
          relu_add 2048 512 1 7 1 0, relu 512 2048 1 7 1 0, relu 512 512 3 7 1 1, relu_add 2048 512 1 7 1 0]}
      resnet50_N4: {<<: *resnet, cases: {N: 4, LAYER: *layers}}
      batched_gemm:
        <<: &full-qa {format: ckprofiler, when: RUN_FULL_QA}
        run: set -- $SHAPE; ckProfiler batched_gemm $DTYPE $LAYOUT $VERIFY 1 0 1 ${@:1:6} -1 -1 -1 $7
        cases: {DTYPE: [0, 1, 2, 3], LAYOUT: [0, 1, 2, 3], SHAPE: [
          960 1024 1024 -1 -1 -1 8, 1920 2048 2048 -1 -1 -1 8, 3840 4096 4096 -1 -1 -1 4, 7680 8192 8192 -1 -1 -1 2,
          1024 1024 1024 1024 1024 1024 8, 2048 2048 2048 2048 2048 2048 8, 4096 4096 4096 4096 4096 4096 4,
          8192 8192 8192 8192 8192 8192 2, 1024 1024 1024 1056 1056 1056 8, 2048 2048 2048 2080 2080 2080 8,
          4096 4096 4096 4128 4128 4128 4, 8192 8192 8192 8224 8224 8224 2, 1024 1024 1024 1088 1088 1088 8,
          2048 2048 2048 2112 2112 2112 8, 4096 4096 4096 4160 4160 4160 4, 8192 8192 8192 8256 8256 8256 2]}
      grouped_gemm:
        <<: *full-qa
        run: ckProfiler grouped_gemm 1 $LAYOUT $VERIFY 1 0 1 $SHAPES
        cases:
          LAYOUT: [0, 1, 2, 3]
          SHAPES:  # each group's M, N and K, then its strides
            - 256,512,1024,768 128,256,384,1024 128,192,256,512
              1024,1025,1044,1026 1024,1024,1024,1024 1025,1024,1028,1024
            - 512,768,2048,128 128,256,384,1024 128,192,256,512
              1024,1025,2053,1026 1024,1024,1024,1024 1025,1024,2054,1024
            - 256,512,1024,768 512,256,768,1024 128,192,256,512
              1024,1045,1034,1026 1024,1024,1024,1024 1025,1063,1028,1024
            - 512,768,4096,768 128,768,512,2048 128,192,256,512
              1024,1027,4096,2050 1024,1024,1024,2048 1025,1024,4099,2049
      conv_fwd: &conv  # LAYER is as in ResNet, without a fusion
        <<: *full-qa
        run: set -- $LAYER; ckProfiler conv_fwd $DTYPE 1 $VERIFY 1 0 1 2 1 256 $1 $2 $3 $3 $4 $4 $5 $5 1 1 $6 $6 $6 $6
        cases: {DTYPE: [0, 1, 2, 3], LAYER: [
          256 1024 1 14 1 0, 512 1024 1 14 1 0, 128 128 3 28 1 1, 512 128 1 28 1 0, 128 128 3 56 2 1, 512 2048 1 7 1 0,
          1024 256 1 14 1 0, 256 256 3 14 1 1, 256 256 3 28 2 1, 128 256 1 56 1 0, 64 256 1 56 1 0, 512 512 3 14 2 1,
          128 512 1 28 1 0, 256 512 1 28 1 0, 2048 512 1 7 1 0, 512 512 3 7 1 1, 256 64 1 56 1 0, 64 64 1 56 1 0,
          64 64 3 56 1 1, 64 3 7 224 2 3]}
      conv_bwd_data:
        <<: *conv
        run: |
          set -- $LAYER
          ckProfiler conv_bwd_data $DTYPE 1 $VERIFY 1 0 1 2 1 256 $1 $2 $3 $3 $4 $4 $5 $5 1 1 $6 $6 $6 $6
      gemm_bilinear:
        <<: *full-qa
        run: ckProfiler gemm_bilinear 1 $LAYOUT $VERIFY 1 0 1 $SHAPE 1 1
        cases: {LAYOUT: [0, 1, 2, 3], SHAPE: [
          960 1024 1024 -1 -1 -1 -1, 1920 2048 2048 -1 -1 -1 -1, 3840 4096 4096 -1 -1 -1 -1, 7680 8192 8192 -1 -1 -1 -1,
          960 1024 1024 -1 -1 0 -1, 1920 2048 2048 -1 -1 0 -1, 3840 4096 4096 -1 -1 0 -1, 7680 8192 8192 -1 -1 0 -1,
          1000 1000 1000 -1 -1 0 -1, 2000 2000 2000 -1 -1 0 -1, 4000 4000 4000 -1 -1 0 -1, 8000 8000 8000 -1 -1 0 -1,
          1024 1024 1024 1056 1056 1056 1056, 2048 2048 2048 2080 2080 2080 2080, 4096 4096 4096 4128 4128 4128 4128,
          8192 8192 8192 8224 8224 8224 8224, 1024 1024 1024 1088 1088 1088 1088, 2048 2048 2048 2112 2112 2112 2112,
          4096 4096 4096 4160 4160 4160 4160, 8192 8192 8192 8256 8256 8256 8256]}
      reduction:
        <<: *full-qa
        run: ckProfiler reduce --half -D $SHAPE $OP -v $VERIFY 2 10
        cases:
          - {OP: [-O 2 -I 0, -O 2 -I 1, -O 4 -I 0, -O 4 -I 1], SHAPE: &general [
            "64,4,280,82 -R 0,1,2,3", "64,4,280,82 -R 0", "64,4,280,82 -R 1", "64,4,280,82 -R 2", "64,4,280,82 -R 3",
            "64,4,280,82 -R 0,1,2", "64,4,280,82 -R 1,2,3", "64,4,280,82 -R 0,2,3", "64,4,280,82 -R 0,1,3",
            "256,22960 -R 0", "256,22960 -R 1", "4,1469440 -R 0", "4,1469440 -R 1"]}
          - {OP: [-O 2 -I 0, -O 2 -I 1], SHAPE: &batch-norm [
            "256,14,14,1024 -R 0,1,2", "256,28,28,128 -R 0,1,2", "256,58,58,128 -R 0,1,2", "256,7,7,2048 -R 0,1,2",
            "256,14,14,256 -R 0,1,2", "256,30,30,256 -R 0,1,2", "256,56,56,256 -R 0,1,2", "256,16,16,512 -R 0,1,2",
            "256,28,28,512 -R 0,1,2", "256,7,7,512 -R 0,1,2", "256,56,56,64 -R 0,1,2", "256,230,230,3 -R 0,1,2",
            "128,14,14,1024 -R 0,1,2", "128,28,28,128 -R 0,1,2", "128,58,58,128 -R 0,1,2", "128,7,7,2048 -R 0,1,2",
            "128,14,14,256 -R 0,1,2", "128,30,30,256 -R 0,1,2", "128,56,56,256 -R 0,1,2", "128,16,16,512 -R 0,1,2",
            "128,28,28,512 -R 0,1,2", "128,7,7,512 -R 0,1,2", "128,56,56,64 -R 0,1,2"]}
          - {OP: -O 5 -C 1, SHAPE: *general}
          - {OP: -O 5 -C 1, SHAPE: *batch-norm}
      splitK_gemm: &split-k
        <<: *full-qa
        run: ckProfiler gemm_splitk $DTYPE $LAYOUT 0 1 0 1 $SHAPE 4
        cases: {DTYPE: [0, 1], LAYOUT: [0, 1, 2, 3], SHAPE: [
          960 1024 1024 -1 -1 -1, 960 2048 2048 -1 -1 -1, 832 1024 1024 -1 -1 -1, 832 2048 2048 -1 -1 -1,
          1280 1408 1024 -1 -1 -1, 1280 2816 2048 -1 -1 -1, 1024 1024 1024 1024 1024 1024,
          2048 2048 2048 2048 2048 2048, 1024 1024 1024 1056 1056 1056, 2048 2048 2048 2080 2080 2080,
          1024 1024 1024 1088 1088 1088, 2048 2048 2048 2112 2112 2112]}
      splitK_gemm_verify: {<<: *split-k, run: ckProfiler gemm_splitk $DTYPE $LAYOUT 1 1 0 0 $SHAPE 4, timed: false}
      onnx_gemm:
        <<: *full-qa
        run: ckProfiler gemm $DTYPE 0 $VERIFY 1 0 1 $M $NK -1 -1 -1
        cases: {DTYPE: [0, 1], M: [384, 24576], NK: [
          768 768, 768 2304, 768 3072, 3072 768, 1024 1024, 1024 3072, 1024 4096, 4096 1024]}
