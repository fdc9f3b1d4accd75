# RPP: built once and tested from its debs. It ships only if rocAL's training on top of it keeps accuracy and speed.
#   ci-lib run                    builds, tests and times RPP here
#   ci-lib run -p RELEASE=true    also builds MIVisionX and rocAL, trains, and judges the release
#   ci-lib generate               writes the Jenkinsfile; commit it with this file
version: 1
name: rpp
main_branch: develop

parameters:
  BASE_IMAGE: {type: string, default: "rocm/pytorch:latest", description: An Ubuntu image with ROCm and PyTorch}
  ARCH: {type: choice, choices: [gfx90a, gfx942], description: The GPU to build for and run on}
  TRAIN: {type: boolean, default: false, description: Build MIVisionX and rocAL on this RPP and train}
  RELEASE: {type: boolean, default: false, description: "Train and judge the release, as a tag's build does"}
  MIVISIONX_REF: {type: string, default: develop, description: "A branch, tag or commit of MIVisionX"}
  ROCAL_REF: {type: string, default: develop, description: "A branch, tag or commit of rocAL"}

# These nights make the history that a release's speed is judged by.
schedules:
  - {cron: H 22 * * *, parameters: {TRAIN: true}}

# Without perf.database, that history lies on this agent. So name one machine.
jenkins:
  agent: control

images:
  rocm:
    dockerfile: docker/rocm.Dockerfile
    args: {BASE_IMAGE: "${BASE_IMAGE}"}

defaults: {image: rocm, agent: nogpu, timeout: 3h}

x-on-gpu: &on-gpu
  agent: rocm && ${ARCH}
  gpu: {vendor: amd, arch: "${ARCH}"}

x-build-on-rpp: &build-on-rpp |
  git init --quiet downstream
  git -C downstream fetch --depth 1 -- "$REPOSITORY" "$REF"
  git -C downstream checkout --detach FETCH_HEAD
  cmake -S downstream -B build -DCMAKE_BUILD_TYPE=Release -DBACKEND=HIP -DGPU_TARGETS="$ARCH" -DAMDGPU_TARGETS="$ARCH"
  cmake --build build --parallel "$(nproc)"
  cd build
  cpack -G DEB

stages:
  build:
    run: |
      cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DBACKEND=HIP -DGPU_TARGETS="$ARCH" -DAMDGPU_TARGETS="$ARCH"
      grep -q 'define RPP_BACKEND_HIP 1' build/include/rpp_backend.h ||
        { echo 'RPP fell back to its CPU backend: CMake did not find HIP.'; exit 1; }
      cmake --build build --parallel "$(nproc)"
      cd build
      cpack -G DEB
    # By name, since rpp-asan holds a second librpp.
    packages:
      rpp: [build/rpp_*.deb, build/rpp-dev_*.deb]
      rpp-test: build/rpp-test_*.deb
    cache: {ignore: [docs/**, "*.md"], parameters: [ARCH]}

  test:
    <<: *on-gpu
    install: [rpp, rpp-test]
    run: cmake -S "$CI_PREFIX/opt/rocm/share/rpp/test" -B build
    fail_on: Skipping .*RPP-ctest  # a set of tests is left out when the image lacks one of its libraries
    # The tests exit with 0 after failing, so the format reads what they print. Apart, so that both kinds must exist.
    benchmarks:
      hip: &verdicts
        format: rpp
        timed: false
        run: ctest --test-dir build --verbose --no-tests=error --tests-regex _hip_
      host:
        <<: *verdicts
        run: ctest --test-dir build --verbose --no-tests=error --exclude-regex _hip_

  timings:
    <<: *on-gpu
    install: [rpp, rpp-test]
    benchmarks:
      image:
        format: rpp
        run: |
          python3 "$CI_PREFIX/opt/rocm/share/rpp/test/HIP/runImageTests.py" \
            --test_type 1 --case_list "$CASE" --num_runs 100 --batch_size 8
        cases: {CASE: [0, 1, 2, 4, 13, 34, 37, 82]}  # brightness, gamma, blend, contrast, exposure, lut, crop, ricap

  # Each stage from here on installs `rpp` itself. Otherwise apt would look for ROCm's own.
  mivisionx:
    when: TRAIN or RELEASE or tag
    install: rpp
    env: {REPOSITORY: "https://github.com/ROCm/MIVisionX.git", REF: "${MIVISIONX_REF}"}
    run: *build-on-rpp
    fail_on: amd_rpp module excluded
    packages:
      mivisionx: [build/mivisionx_*.deb, build/mivisionx-dev_*.deb]

  rocal:
    install: [rpp, mivisionx]
    env: {REPOSITORY: "https://github.com/ROCm/rocAL.git", REF: "${ROCAL_REF}"}
    run: *build-on-rpp
    fail_on: [rocAL Backend set to CPU, "rocAL (?i:pybind).* requires"]
    packages:
      rocal: [build/rocal_*.deb, build/rocal-dev_*.deb]
    outputs: downstream/docs/examples/pytorch/imagenet_training

  train:
    <<: *on-gpu
    install: [rpp, mivisionx, rocal]
    after: test
    timeout: 24h
    env: {DATA: /data/imagenet}
    container:
      mounts: [{source: /data/imagenet, target: /data/imagenet, read_only: true}]
    fail_on: rocal "cpu" variant  # what --rocal-gpu comes to when PyTorch finds no GPU
    benchmarks:
      resnet50:
        format: regex
        run: |
          export PYTHONPATH=$CI_PREFIX/opt/rocm/lib
          python3 -u downstream/docs/examples/pytorch/imagenet_training/imagenet_training.py \
            -a resnet50 --batch-size "$BATCH" --epochs "$EPOCHS" --seed 1 --rocal-gpu --calculate-ips "$DATA"
        cases: {BATCH: 256, EPOCHS: 10}
        remeasure: 2
        # A release also fails while there is too little history to judge, or while develop is slower than it was.
        strict: RELEASE or tag
        metrics:
          top1: {pattern: '\* +Acc@1 (\S+)', unit: "%", better: higher, min: 40}  # set it from a good run of yours
          # The running mean, which keeps a nan from a step that was not printed.
          loss: {pattern: 'Loss \S+ \((\S+)\)', better: lower, max: 7}
          loader: {pattern: 'Avg epoch Dataloader time: +(\S+)', unit: s, better: lower, tolerance: 5%}

  # Publish from here: these are the debs that were tested and trained on.
  release:
    when: RELEASE or tag
    needs: [test, timings, train]
    fetch: [rpp, rpp-test]
    run: |
      mkdir release
      cp "$CI_PACKAGES"/*/*.deb release
      cd release
      sha256sum -- *.deb | tee SHA256SUMS
    artifacts: release
