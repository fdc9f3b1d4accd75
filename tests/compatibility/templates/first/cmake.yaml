# Builds a CMake project once, runs its CTest tests, and tries its install() rules as a deb.
#   ci-lib run         runs this here, in Docker (or with --runtime host)
#   ci-lib generate    writes the Jenkinsfile; commit it with this file
version: 1
name: "my-project"

parameters:
  BASE_IMAGE:
    type: string
    default: ubuntu:24.04
    description: A Debian or Ubuntu image to build on. JUnit reports need its CMake to be 3.21 or later
  BUILD_TYPE: {type: choice, choices: [Release, RelWithDebInfo, Debug], description: The CMake build type}

images:
  toolchain:
    dockerfile: docker/ci.Dockerfile
    args: {BASE_IMAGE: "${BASE_IMAGE}"}

defaults: {image: toolchain, timeout: 1h}

stages:
  # CTest runs here because its files point into the build tree, which no other stage sees.
  build:
    run:
      - |
        cmake -S . -B ci-build --no-warn-unused-cli -DCMAKE_BUILD_TYPE="$BUILD_TYPE" \
          -DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR:PATH=lib
        cmake --build ci-build --parallel "$(nproc)"
      - ctest --test-dir ci-build --output-on-failure --no-tests=error --output-junit "$PWD/ci-build/junit.xml"
      - DESTDIR="$PWD/ci-staging" cmake --install ci-build
    packages:
      project: {tree: ci-staging, version: 0.1.0}
    outputs: ci-build/install_manifest.txt
    junit: ci-build/junit.xml

  # Away from the build tree, a library that install() left out shows up as "not found".
  # Run the installed programs here too. For a GPU, add `gpu: amd` or `gpu: nvidia`, and an `agent` label.
  test-package:
    install: project
    run: |
      mapfile -t paths < ci-build/install_manifest.txt
      for path in "${paths[@]}"; do
        file=$CI_PREFIX$path
        [[ -e $file || -L $file ]] || { echo "$path was not installed"; exit 1; }
        if [[ -x $file || $file == *.so* ]] && grep 'not found' <(ldd "$file" 2>&1); then
          echo "$path needs the libraries above"
          exit 1
        fi
      done
      echo "All ${#paths[@]} files are installed, and no library is missing."
