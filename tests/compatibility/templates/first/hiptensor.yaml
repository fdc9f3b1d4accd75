# hipTensor: compiled once on Composable Kernel's package, without a GPU, then tested and measured from its debs.
#   ci-lib run test.gfx90a    builds and tests for one GPU here
#   ci-lib generate           writes the Jenkinsfile; commit it with this file
version: 1
name: hiptensor
main_branch: develop

parameters:
  ROCMVERSION: {type: string, default: "6.3", description: The ROCm release to build with}
  CK_DEB_URL: {type: string, description: "A composablekernel-dev deb, in place of that release's"}
  RUN_BENCHMARKS: {type: boolean, default: true, description: Measure every benchmark config}

schedules:
  - {cron: H 2 * * *}

jenkins: {agent: control}  # one machine, which keeps the history, until perf.database is set
perf: {split_by: ROCMVERSION}

images:
  rocm:
    dockerfile: docker/hiptensor.Dockerfile
    args: {BASE_IMAGE: "rocm/dev-ubuntu-22.04:${ROCMVERSION}"}

defaults: {image: rocm, agent: nogpu, timeout: 5h}

x-on-gpu: &on-gpu
  matrix: {ARCH: [gfx90a, gfx942]}
  agent: rocmtest && ${ARCH}
  gpu: {vendor: amd, arch: "${ARCH}"}
  install: hiptensor
  # On a GPU that it was not built for, hipTensor skips its work and exits 0.
  fail_on: ['\*\*\*Skipped', HIPTENSOR_STATUS_ARCH_MISMATCH, unsupported host device]

stages:
  # As a package, CK is in the build's cache key, and a replay gets the same one.
  ck:
    when: not only_changed('/docs', '*.md')
    run: |
      if [[ $CK_DEB_URL ]]; then
        curl --fail --silent --show-error --location --output composablekernel-dev_given.deb --url "$CK_DEB_URL"
      else
        apt-get download composablekernel-dev
      fi
    packages: {ck: composablekernel-dev_*.deb}

  build:
    install: ck
    env: {TARGETS: gfx90a;gfx942}
    cache: {ignore: [/docs, "*.md", /ci.yaml, /Jenkinsfile, test/*/configs/bench], parameters: []}
    compiler_cache: ccache
    run: |
      cmake -S . -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER=hipcc -DAMDGPU_TARGETS="$TARGETS" \
        -DCMAKE_PREFIX_PATH="$CI_PREFIX/opt/rocm;/opt/rocm" -DCMAKE_INSTALL_PREFIX=/opt/rocm -DCPACK_GENERATOR=DEB
      cmake --build build --target package --parallel $(( ($(nproc) + 1) / 2 ))  # clang needs the memory
    packages:
      hiptensor: [build/hiptensor_*.deb, build/hiptensor-tests_*.deb]
      dev: build/hiptensor-dev_*.deb

  test:
    <<: *on-gpu
    run:  # CTest writes where it starts, and the installed folder is root's
      - echo "subdirs(\"$CI_PREFIX/opt/rocm/bin/hiptensor\")" > CTestTestfile.cmake
      - ctest --output-on-failure --output-junit junit.xml
    junit: junit.xml

  perf:
    <<: *on-gpu
    needs: test
    when: RUN_BENCHMARKS
    benchmarks:
      contraction: &benchmark
        cases: {CONFIG: {files: test/01_contraction/configs/bench/*.yaml}}
        format: hiptensor
        result_files: result.csv
        run: |
          [[ ${CONFIG##*/} =~ (.*)rank([0-9]+) ]] || { echo "$CONFIG has no rank<N> in its name"; exit 1; }
          kind=${BASH_REMATCH[1]%_test_params_} n=${BASH_REMATCH[2]}
          case $CONFIG in
            test/01_*) program=${kind}_contraction_test_m${n}n${n}k${n} ;;
            test/02_*) program=rank${n}_permutation_test ;;
            test/03_*) program=rank${n}_reduction_test ;;
          esac
          rm -f result.csv
          "$program" -y "$CONFIG" -o result.csv --cold_runs 1 --hot_runs 5 -v OFF
          cat result.csv
          grep -qE 'BENCH|PASSED' result.csv || { echo "$program measured nothing"; exit 1; }
      permutation:
        <<: *benchmark
        cases: {CONFIG: {files: test/02_permutation/configs/bench/*.yaml}}
      reduction:
        <<: *benchmark
        cases: {CONFIG: {files: test/03_reduction/configs/bench/*.yaml}}
