# The stages of every build: static, then build.<gpu>, then test.<gpu> and client.<gpu>.

parameters:
  BUILD_GFX908: {type: boolean}
  BUILD_GFX90A: {type: boolean, default: true}
  BUILD_GFX942: {type: boolean, default: true}
  BUILD_GFX950: {type: boolean, default: true}
  BUILD_GFX103: {type: boolean}
  BUILD_GFX11: {type: boolean, default: true}
  BUILD_GFX12: {type: boolean, default: true}
  BUILD_GFX1250: {type: boolean, default: true}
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

stages:
  static:
    run:
      - bash ci/check-sources.sh
      - when: RUN_CPPCHECK
        script: |
          cppcheck . -j "$(nproc)" --quiet --force --enable=all --file-filter='*.cpp' \
            -I include -I library/include -I profiler/include --output-file=cppcheck.log
    artifacts: cppcheck.log

  # The condition chooses the GPUs of the whole build, since a stage that takes these packages is skipped with it.
  build:
    extends: [each-gpu, configures-ck, generic-targets]
    when: >-
      not BUILD_INSTANCES_ONLY
      and (RUN_ALL_UNIT_TESTS
        or not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor'))
      and (ARCH in ['gfx942', 'gfx950'] or not RUN_FULL_QA)
      and (ARCH == 'gfx908' and BUILD_GFX908
        or ARCH == 'gfx90a' and BUILD_GFX90A
        or ARCH == 'gfx942' and BUILD_GFX942
        or ARCH == 'gfx950' and BUILD_GFX950
        or ARCH == 'gfx1030' and BUILD_GFX103
        or ARCH == 'gfx1101' and BUILD_GFX11
        or ARCH == 'gfx1201' and BUILD_GFX12)
    env:
      OPTIONS:
        when: ARCH == 'gfx90a'
        then: -DCK_CXX_STANDARD=17
        else:
          when: RUN_BUILDER_TESTS and ARCH in ['gfx942', 'gfx950', 'gfx1201']
          then: -DCK_EXPERIMENTAL_BUILDER=ON
    run+:
      - when: not RUN_ALL_UNIT_TESTS
        ninja:
          folder: build
          tests: changed
          memory_per_job: 4g
          # No test reads these when it runs. CMake's files and the generators count by what they bring about.
          ignore:
            - "**/*.md"
            - "**/*.png"
            - "**/*.py"
            - "**/CMakeLists.txt"
            - ".*"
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
      - when: RUN_ALL_UNIT_TESTS
        ninja: {folder: build, tests: all, memory_per_job: 4g}

      - when: trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES or hipTensor_test
        ninja: {folder: build, targets: all, memory_per_job: 4g}
      - when: trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES or hipTensor_test
        script: DESTDIR=$PWD/staging/dev cmake --install build --component devel

      - when: trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES or RUN_PERFORMANCE_TESTS
        ninja: {folder: build, targets: ckProfiler, memory_per_job: 4g}
      - when: trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES or RUN_PERFORMANCE_TESTS
        script: DESTDIR=$PWD/staging/profiler cmake --install build --component profiler
    packages:
      tests:
        ctest: build
        # These take gigabytes, and no test opens them.
        files: ["!build/lib/*.a", "!build/bin/ckProfiler"]
      dev:
        when: trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES or hipTensor_test
        tree: staging/dev
        name: composablekernel-dev
        version: git
      profiler:
        when: trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES or RUN_PERFORMANCE_TESTS
        tree: staging/profiler
        name: composablekernel-ckprofiler
        version: git

  # The two suites together are all that CTest knows, the examples included. A few entries have neither of CK's labels.
  test:
    extends: [each-gpu, on-gpu]
    timeout: 20h
    tests:
      smoke:
        runner: ctest
        package: tests
        exclude_labels: REGRESSION_TEST
        workers: 4
        timeout: 1h
      regression:
        runner: ctest
        package: tests
        labels: REGRESSION_TEST
        workers: 4
        timeout: 3h

  # The client examples are compiled against the installed package, as a user's code would be.
  client:
    extends: [each-gpu, compiles-for-gpu, generic-targets]
    install: dev
    run:
      - |
        cmake -S client_example -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" \
          -DCMAKE_PREFIX_PATH="$CI_PREFIX/opt/rocm;/opt/rocm"
      - ninja: {folder: build, memory_per_job: 4g}
    # CK leaves out every example if the workspace's path has the word "build" in it.
    fail_on: no work to do

  # No agent has this GPU. With no test to vouch for anything, a pull request would have to compile all of CK.
  compile-only:
    extends: configures-ck
    matrix:
      ARCH: gfx1250
    when: >-
      BUILD_GFX1250 and not RUN_FULL_QA and not BUILD_INSTANCES_ONLY
      and (trigger in ['push', 'schedule'] or version_tag or BUILD_PACKAGES)
      and not only_changed('/docs', '/.github', '/LICENSE', '*.md', '.gitignore', '//projects/hiptensor')
    image:
      when: GFX1250_IMAGE
      then: ${GFX1250_IMAGE}
      else: rocm
    env:
      NO_DL_KERNELS: true
    run+:
      - ninja: {folder: build, memory_per_job: 4g}

  # With GPU_ARCHS in place of GPU_TARGETS, CK builds neither tests nor examples.
  instances:
    extends: compiles
    when: BUILD_INSTANCES_ONLY
    env:
      TARGETS: gfx908;gfx90a;gfx942;gfx950;gfx10-3-generic;gfx11-generic;gfx12-generic
    run:
      - cmake -B build -DGPU_ARCHS="$TARGETS" -DCMAKE_HIP_ARCHITECTURES=gfx942 -DENABLE_CLANG_CPP_CHECKS=OFF
      - ninja: {folder: build, memory_per_job: 8g}
