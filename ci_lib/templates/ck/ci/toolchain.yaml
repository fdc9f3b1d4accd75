# Where stages run, what they compile with, and the fragments that they share.

parameters:
  ROCMVERSION:
    type: string
    default: "7.13"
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

images:
  rocm:
    dockerfile: docker/rocm.Dockerfile
    args:
      BASE_IMAGE:
        when: USE_CUSTOM_DOCKER
        then: ${USE_CUSTOM_DOCKER}
        else:
          # Releases up to 7.2 come as images. For the later ones the Dockerfile unpacks an archive.
          when: >-
            COMPILER_VERSION != 'therock'
            and (ROCMVERSION.startswith('6.') or ROCMVERSION.startswith('7.') and ROCMVERSION.split('.')[1] | int <= 2)
          then: rocm/dev-ubuntu-24.04:${ROCMVERSION}
          else: ubuntu:24.04
      ROCM_VERSION: ${ROCMVERSION}
      COMPILER:
        when: COMPILER_COMMIT
        then: ${COMPILER_COMMIT}
        else: ${COMPILER_VERSION}
    registry: {env: CK_DOCKERHUB}
    credentials: ck_docker_cred
    rebuild: BUILD_DOCKER

defaults:
  image: rocm
  agent: (rocmtest || miopen) && nogpu
  timeout: 5h
  container:
    network: host
    capabilities: SYS_PTRACE
    security_options: seccomp=unconfined
    core_dumps: true

fragments:
  # Each GPU has its own build. CK picks its tests by the target, so a build for several would hold tests that some of
  # them cannot run.
  each-gpu:
    matrix:
      ARCH: [gfx908, gfx90a, gfx942, gfx950, gfx1030, gfx1101, gfx1201]

  only-gfx90a:
    matrix:
      ARCH: gfx90a

  on-gpu:
    agent: (rocmtest || miopen) && ${ARCH}
    gpu:
      vendor: amd
      arch: ${ARCH}
    env:
      HSA_XNACK:
        when: ENFORCE_XNACK_ON
        then: 1
    artifacts: [core, core.*]

  # CMake reads these variables by itself.
  compiles:
    after: static
    timeout: 20h
    env:
      CMAKE_GENERATOR: Ninja
      CMAKE_BUILD_TYPE: Release
      CXX:
        when: BUILD_COMPILER == 'clang'
        then: clang++
        else: ${BUILD_COMPILER}
      # CMake refuses hipcc as the compiler of the language HIP.
      HIPCXX:
        when: BUILD_COMPILER in ['clang', 'hipcc']
        then: clang++
        else: ${BUILD_COMPILER}
    compiler_cache:
      tool: ccache
      remote: {env: CK_CCACHE_REDIS}
    cache:
      ignore: [/docs, /.github, /ci, "*.md", //projects/hiptensor]
      # Parameters reach a compilation only through `env`, so a switch of another stage costs none.
      parameters: []

  compiles-for-gpu:
    extends: compiles
    env:
      TARGET: ${ARCH}

  # A Radeon card runs the code of its family's generic target.
  generic-targets:
    env:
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

  # A stage that extends this adds its steps with `run+`, and may set OPTIONS.
  configures-ck:
    extends: compiles-for-gpu
    env:
      NO_DL_KERNELS: ${DISABLE_DL_KERNELS}
    run:
      # Without a GPU, CMake cannot find out the HIP architecture. The targets of clang-tidy only slow it down.
      - |
        cmake -B build -DGPU_TARGETS="$TARGET" -DCMAKE_HIP_ARCHITECTURES="$TARGET" -DBUILD_DEV=On \
          -DDISABLE_DL_KERNELS="$NO_DL_KERNELS" -DENABLE_CLANG_CPP_CHECKS=OFF ${OPTIONS:-}
    # CK drops a target that the compiler does not know, and then builds next to nothing.
    fail_on: 'Building CK for the following targets:\s*$'
