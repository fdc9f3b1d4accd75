# Composable Kernel (CK) is compiled once for each GPU, on agents that have none, and then tested and measured from its
# debs. A pull request compiles and runs only the tests that its change reaches.
#
#   ci-lib run test.gfx942    builds and tests for one GPU here; it needs none of the services
#   ci-lib check --print      shows the whole pipeline as one file
#   ci-lib generate           writes the Jenkinsfile; commit it with these files
version: 1
name: composable-kernel
main_branch: develop
root: projects/composablekernel
sparse: [projects/hiptensor, shared/ctest]

# Each file has its stages and the parameters that switch them. CK's .gitignore hides any file named build*.
include:
  - ci/services.yaml    # Jenkins, GitHub, the store and the history
  - ci/toolchain.yaml   # the image, the compiler, and the fragments that stages share
  - ci/main.yaml        # static, build, test, client, and the targets that are only compiled
  - ci/suites.yaml      # the tests that need a build of their own
  - ci/hiptensor.yaml   # hipTensor on this CK
  - ci/benchmarks.yaml  # perf
  - ci/release.yaml     # release

# The main branch goes on after a failure, since pull requests rely on its verdict on every test.
fail_fast: pull_request

schedules:
  - cron: 0 23 * * *
    parameters:
      RUN_FULL_QA: true
      RUN_CK_TILE_FMHA_TESTS: true
      RUN_PERFORMANCE_TESTS: true
  - cron: 0 22 * * *
    parameters:
      RUN_FULL_QA: true
      DISABLE_DL_KERNELS: true
      RUN_TILE_ENGINE_GEMM_TESTS: true
      RUN_PERFORMANCE_TESTS: true
  - cron: 0 21 * * *
    parameters:
      RUN_GROUPED_CONV_LARGE_CASES_TESTS: true
      hipTensor_test: true
      RUN_PERFORMANCE_TESTS: true
  - cron: 0 19 * * *
    parameters:
      BUILD_DOCKER: true
      COMPILER_VERSION: develop
  - cron: 0 17 * * *
    parameters:
      BUILD_DOCKER: true
      COMPILER_VERSION: therock
  - cron: 0 15 * * *
    parameters:
      BUILD_DOCKER: true
      COMPILER_VERSION: amd-staging
  - cron: 0 13 * * *
    parameters:
      BUILD_INSTANCES_ONLY: true
  - cron: 0 11 * * *
    parameters:
      RUN_FULL_CONV_TILE_TESTS: true
