# RPP is built once and tested from its debs. It ships only if rocAL's training on top of it keeps its accuracy
# and its speed.
#
#   ci-lib run                    builds, tests and times RPP here
#   ci-lib run -p BACKEND=CPU     builds and tests it without a GPU
#   ci-lib run -p RELEASE=true    also builds MIVisionX and rocAL, trains, and judges the release
#   ci-lib generate               writes the Jenkinsfile; commit it with this file
version: 1
name: rpp
main_branch: develop
root: projects/rpp
sparse: [shared/ctest]

# These are ROCm's own tags, such as rocm-7.0.0 and therock-7.13. No other tag publishes anything.
tag_prefix: [rocm-, therock-]

parameters:
  BACKEND:
    type: choice
    choices: [HIP, CPU]
    description: RPP's backend. CPU is only built and tested.
  ARCH:
    type: choice
    choices: [gfx90a, gfx942, gfx950]
    description: The GPU to build for and run on
  TRAIN:
    type: boolean
    default: false
    description: Build MIVisionX and rocAL on this RPP and train
  RELEASE:
    type: boolean
    default: false
    description: Train and judge the release, as a tag's build does, but publish nothing

  # These three must be of RPP's own age, so move them together. The defaults are those of ROCm 7.0 and RPP 2.0.
  BASE_IMAGE:
    type: string
    default: rocm/pytorch:rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.8.0
    description: An Ubuntu image with ROCm and PyTorch
  MIVISIONX_REF:
    type: string
    default: c64df3c2197d937c460be25ffa8f8c4504149291
    description: A branch, tag or commit of MIVisionX
  ROCAL_REF:
    type: string
    default: 0981d5bb26b8d166c66b51160b9e0ff17c47b4dc
    description: A branch, tag or commit of rocAL

# These nights make the history that a release's speed is judged by.
schedules:
  - cron: H 22 * * *
    parameters:
      TRAIN: true

# Without perf.database, that history is kept on this agent, so the label must name one machine.
jenkins:
  agent: control

images:
  rocm:
    dockerfile: docker/rocm.Dockerfile
    args:
      BASE_IMAGE: ${BASE_IMAGE}

defaults:
  image: rocm
  agent: nogpu
  timeout: 3h
  # The testing stages need it too: every call of RPP's test scripts compiles all the test programs anew.
  compiler_cache: ccache

fragments:
  on-gpu:
    agent: rocm && ${ARCH}
    gpu:
      vendor: amd
      arch: ${ARCH}

  # RPP's installed tests are a CMake project, in which each test is a script.
  installed-tests:
    checkout: false
    install: [rpp, rpp-test]
    run: cmake -S "$CI_PREFIX/opt/rocm/share/rpp/test" -B build
    tests:
      host:
        runner: ctest
        path: build
        # The last two kinds are slow, and compare no output.
        exclude: ["*_hip_*", "*_qa_mode_0", "*_test_type_1"]
        # The scripts all delete and use one build folder.
        workers: 1
    fail_on:
      # RPP leaves tests out if the image lacks one of their libraries. Only a build without audio may do so.
      - "Warning: (?!.*RPP_AUDIO_AUGMENTATIONS_SUPPORT).*[Ss]kipping"
      # The scripts can exit with 0 after printing these. The status 250 means that a variant is not implemented.
      - "FAILED!|: FAILED"
      - "Returned non-zero exit status : (?!250)"
      # A variant whose reference is missing just gets no verdict.
      - Could not open the reference output|unable to open file
    # A script also exits with 0 if it has compared nothing. Its folder of results then holds no verdict.
    benchmarks:
      verdicts:
        format: rpp
        timed: false
        cases:
          RESULTS:
            command: ls -d build/QA_RESULTS_*
        run: cat "$RESULTS/QA_results.txt" && echo

  # Builds REPOSITORY at REF on the debs that the stage installs.
  downstream:
    checkout: false
    run: |
      git init --quiet downstream
      git -C downstream fetch --depth 1 -- "$REPOSITORY" "$REF"
      git -C downstream checkout --detach FETCH_HEAD
      cmake -S downstream -B build -DCMAKE_BUILD_TYPE=Release -DBACKEND=HIP -DGPU_TARGETS="$ARCH"
      cmake --build build --parallel "$(nproc)"
      cd build
      cpack -G DEB

stages:
  build:
    run:
      - cmake -G Ninja -S . -B build -DCMAKE_BUILD_TYPE=Release -DBACKEND="$BACKEND" -DGPU_TARGETS="$ARCH"
      - when: BACKEND == 'HIP'
        script: |
          header=$(cat build/api/rpp_backend.h)
          if [[ $header != *'define RPP_BACKEND_HIP 1'* ]]; then
            echo 'RPP fell back to its CPU backend: CMake did not find HIP.'
            exit 1
          fi
      - ninja:
          folder: build
      # For the tag rocm-7.0.0, RPP 2.0.0 becomes 2.0.0.7.0.0-1. Other builds take no version, and so stay cached.
      - when: RELEASE or version_tag
        script: ROCM_LIBPATCH_VERSION=$CI_VERSION CPACK_DEBIAN_PACKAGE_RELEASE=1 cmake build
      - cd build && cpack -G DEB
    # The debs are listed by name, since rpp-asan holds a second librpp.
    packages:
      rpp: [build/rpp_*.deb, build/rpp-dev_*.deb]
      rpp-test: build/rpp-test_*.deb
    cache:
      ignore: [/docs, "*.md"]
      parameters: [ARCH, BACKEND]

  test:
    extends: [on-gpu, installed-tests]
    when: BACKEND == 'HIP'
    # This is a suite of its own, so that the stage fails if RPP registers no HIP test.
    tests:
      hip:
        runner: ctest
        path: build
        include: "*_hip_*"
        exclude: ["*_qa_mode_0", "*_test_type_1"]
        workers: 1

  test-cpu:
    extends: installed-tests
    when: BACKEND == 'CPU'

  timings:
    extends: on-gpu
    when: BACKEND == 'HIP'
    checkout: false
    install: [rpp, rpp-test]
    benchmarks:
      image:
        format: rpp
        run: |
          python3 "$CI_PREFIX/opt/rocm/share/rpp/test/HIP/runImageTests.py" \
            --test_type 1 --case_list "$CASE" --num_runs 100 --batch_size 8
        cases:
          # These are RPP's numbers for brightness, gamma, blend, contrast, exposure, lut and crop.
          CASE: [0, 1, 2, 4, 13, 34, 37]

  # Each stage from here on installs `rpp` itself. Otherwise apt would look for ROCm's own.
  mivisionx:
    extends: downstream
    when: BACKEND == 'HIP' and (TRAIN or RELEASE or version_tag)
    install: rpp
    env:
      REPOSITORY: https://github.com/ROCm/MIVisionX.git
      REF: ${MIVISIONX_REF}
    fail_on:
      - amd_rpp module excluded
      - OpenVX built for CPU only
    packages:
      mivisionx: [build/mivisionx_*.deb, build/mivisionx-dev_*.deb]

  rocal:
    extends: downstream
    install: [rpp, mivisionx]
    env:
      REPOSITORY: https://github.com/ROCm/rocAL.git
      REF: ${ROCAL_REF}
    fail_on:
      - rocAL Backend set to CPU
      - rocAL PyBind Module excluded
    packages:
      rocal: [build/rocal_*.deb, build/rocal-dev_*.deb]
    outputs: downstream/docs/examples/pytorch/imagenet_training

  train:
    extends: on-gpu
    checkout: false
    install: [rpp, mivisionx, rocal]
    after: test
    timeout: 24h
    env:
      DATA: /data/imagenet
      EXAMPLE: downstream/docs/examples/pytorch/imagenet_training/imagenet_training.py
    container:
      mounts:
        - source: /data/imagenet
          target: /data/imagenet
          read_only: true
    # If PyTorch finds no GPU, the training prints this and goes on, in spite of --rocal-gpu.
    fail_on: rocal "cpu" variant
    benchmarks:
      # With --calculate-ips the example reads the data three times, and ends without training.
      loader:
        format: regex
        run: |
          export PYTHONPATH=$CI_PREFIX/opt/rocm/lib
          python3 -u "$EXAMPLE" -a resnet50 --batch-size "$BATCH" --seed 1 --rocal-gpu --calculate-ips "$DATA"
        cases:
          BATCH: 256
        remeasure: 2
        # A release also fails while there is too little history to judge, or while develop is slower than it was.
        strict: RELEASE or version_tag
        metrics:
          epoch:
            pattern: 'Avg epoch Dataloader time: +(\S+)'
            unit: s
            better: lower
            tolerance: 5%

      resnet50:
        format: regex
        run: |
          export PYTHONPATH=$CI_PREFIX/opt/rocm/lib
          python3 -u "$EXAMPLE" -a resnet50 --batch-size "$BATCH" --seed 1 --rocal-gpu --epochs "$EPOCHS" "$DATA"
        cases:
          BATCH: 256
          EPOCHS: 10
        remeasure: 0
        metrics:
          top1:
            pattern: '\* +Acc@1 (\S+)'
            unit: "%"
            better: higher
            # Set this minimum from a good run of your own.
            min: 40
          # This reads the running mean, which keeps a nan even from a step that was not printed.
          loss:
            pattern: 'Loss \S+ \((\S+)\)'
            better: lower
            max: 7

  # This publishes the debs that were tested and trained on to a signed apt repository. A build with RELEASE stops
  # before it; `ci-lib publish BUILD_URL release` then publishes that build's debs.
  release:
    when: version_tag
    needs: [test, timings, train]
    fetch: [rpp, rpp-test]
    publish:
      apt:
        # Set this variable on Jenkins to the absolute path of a folder on the agents, or to s3://bucket/prefix.
        url: {env: RPP_APT_REPOSITORY}
        # For S3, also name a credential that holds the access key and the secret key:
        # credentials: rpp-apt
        suite: stable
        component: ${ARCH}
        # Add a Jenkins credential of the kind "Secret file": an armoured gpg key without a passphrase.
        key: apt-signing-key
