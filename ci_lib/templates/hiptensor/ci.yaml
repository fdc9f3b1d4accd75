# hipTensor is compiled once against Composable Kernel (CK), on an agent without a GPU, and then tested and measured
# from its debs.
#
#   ci-lib run test.gfx90a    builds and tests for one GPU here
#   ci-lib generate           writes the Jenkinsfile; commit it with this file
version: 1
name: hiptensor
main_branch: develop
root: projects/hiptensor
sparse: [projects/composablekernel, shared/ctest]

parameters:
  ROCMVERSION:
    type: string
    default: "7.2.4"
    description: The ROCm release to build with
  CK_DEB_URL:
    type: string
    description: A composablekernel-dev deb to build on, in place of the usual CK
  LONG_TESTS:
    type: boolean
    default: false
    description: Also run the tiers comprehensive and full
  RUN_BENCHMARKS:
    type: boolean
    default: true
    description: Measure every benchmark config

schedules:
  - cron: H 2 * * *
    parameters:
      LONG_TESTS: true

# Without perf.database, the history is kept on this agent, so the label must name one machine.
jenkins:
  agent: control

perf:
  split_by: ROCMVERSION

images:
  rocm:
    dockerfile: docker/hiptensor.Dockerfile
    args:
      BASE_IMAGE: rocm/dev-ubuntu-24.04:${ROCMVERSION}

defaults:
  image: rocm
  agent: nogpu
  timeout: 5h

fragments:
  compiles:
    compiler_cache: ccache
    env:
      TARGETS: gfx90a;gfx942;gfx950
      CC: amdclang
      CXX: amdclang++

  on-gpu:
    matrix:
      ARCH: [gfx90a, gfx942, gfx950]
    agent: rocmtest && ${ARCH}
    gpu:
      vendor: amd
      arch: ${ARCH}
    install: hiptensor
    # hipTensor's CTest file turns these failures, on a GPU that it was not built for, into skipped tests.
    fail_on:
      - HIPTENSOR_STATUS_ARCH_MISMATCH
      - unsupported host device

stages:
  # This is never cached, since the file behind an address can change.
  download-ck:
    when: CK_DEB_URL
    checkout: false
    run: curl --fail --silent --show-error --location --output given.deb --url "$CK_DEB_URL"
    outputs: given.deb

  # CK is handed on as a package, so that it is part of the build's cache key, and a replay gets the same one.
  ck:
    extends: compiles
    # A change to CK alone is tried by the next nightly build.
    when: not only_changed('/docs', '*.md', '//projects/composablekernel')
    after: download-ck
    run: bash ci/package-ck.sh
    packages:
      ck: composablekernel-dev_*.deb
    cache:
      ignore: [/*, "!/ci/package-ck.sh", //projects/composablekernel/docs]
      parameters: []

  build:
    extends: compiles
    install: ck
    run:
      - |
        cmake -G Ninja -S . -B build -DCMAKE_BUILD_TYPE=Release -DGPU_TARGETS="$TARGETS" \
          -DCMAKE_PREFIX_PATH="$CI_PREFIX/opt/rocm;/opt/rocm" -DCMAKE_INSTALL_PREFIX=/opt/rocm \
          -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON -DCPACK_GENERATOR=DEB
      - ninja:
          folder: build
          targets: package
          memory_per_job: 4g
    packages:
      hiptensor: [build/hiptensor_*.deb, build/hiptensor-tests_*.deb]
      dev: build/hiptensor-dev_*.deb
    cache:
      # CK counts through its package, and the benchmarks read their configs from the checkout.
      ignore: [/docs, /ci, "*.md", test/*/configs/bench, //projects/composablekernel]
      parameters: []

  # The installed CTest file has each program under its own name, and again for each tier, as "<program> <tier>".
  test:
    extends: on-gpu
    checkout: false
    tests:
      standard:
        runner: ctest
        path: /opt/rocm/bin/hiptensor
        # The tiers ffm-quick and ffm-full are meant for an emulator.
        exclude: ["* comprehensive", "* full", "* ffm-*"]
      long:
        when: LONG_TESTS
        runner: ctest
        path: /opt/rocm/bin/hiptensor
        include: ["* comprehensive", "* full"]

  # Together, these benchmarks take every file in test/*/configs/bench.
  perf:
    extends: on-gpu
    needs: test
    when: RUN_BENCHMARKS
    benchmarks:
      contraction:
        format: hiptensor
        run: bash ci/benchmark.sh "$CONFIG" result.csv
        result_files: result.csv
        cases:
          CONFIG:
            files: test/01_contraction/configs/bench/**/*.yaml

      reduction:
        format: hiptensor
        run: bash ci/benchmark.sh "$CONFIG" result.csv
        result_files: result.csv
        cases:
          CONFIG:
            files: test/03_reduction/configs/bench/**/*.yaml

      # This takes all the rest, so that a new folder of configs cannot go unnoticed.
      elementwise:
        format: hiptensor
        run: bash ci/benchmark.sh "$CONFIG" result.csv
        result_files: result.csv
        cases:
          CONFIG:
            command: find test -path '*/configs/bench/*.yaml' | grep -v -e 01_contraction -e 03_reduction | sort
