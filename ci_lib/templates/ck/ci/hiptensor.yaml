# hipTensor is built on this CK's `dev` package, and tested on gfx90a.

parameters:
  hipTensor_test:
    type: boolean
    description: Build and test hipTensor on this CK
  hipTensor_branch:
    type: string
    description: A branch of ROCm/rocm-libraries to take hipTensor from, in place of the checkout's own

stages:
  build-hiptensor:
    extends: [only-gfx90a, compiles-for-gpu]
    when: hipTensor_test
    install: dev
    # A branch moves, and a cache key would not show that.
    cache: false
    env:
      MONOREPO: https://github.com/ROCm/rocm-libraries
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
      - ninja: {folder: build, targets: package, memory_per_job: 4g}
    packages:
      hiptensor: [build/hiptensor_*.deb, build/hiptensor-tests_*.deb]

  test-hiptensor:
    extends: [only-gfx90a, on-gpu]
    install: hiptensor
    tests:
      all:
        runner: ctest
        path: /opt/rocm/bin/hiptensor
        # The installed CTest file has each program under its own name, and again for each tier, as "<program> <tier>".
        exclude: ["* comprehensive", "* full", "* ffm-*"]
    # hipTensor's CTest file turns these failures, on a GPU that it was not built for, into skipped tests.
    fail_on: [HIPTENSOR_STATUS_ARCH_MISMATCH, unsupported host device]
