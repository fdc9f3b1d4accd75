# This pipeline builds a CMake project once. Other stages run its CTest tests, and try its install() rules as a deb.
#
#   ci-lib run         runs this here, in Docker (or with --runtime host)
#   ci-lib generate    writes the Jenkinsfile; commit it with this file
version: 1
name: my-project

parameters:
  BASE_IMAGE:
    type: string
    default: ubuntu:24.04
    description: A Debian or Ubuntu image to build on. Its CMake must be 3.18 or later
  BUILD_TYPE:
    type: choice
    choices: [Release, RelWithDebInfo, Debug]
    description: The CMake build type
  CMAKE_OPTIONS:
    type: string
    default: ""
    description: More options for cmake, such as the one that turns the project's tests on

images:
  toolchain:
    dockerfile: docker/ci.Dockerfile
    args:
      BASE_IMAGE: ${BASE_IMAGE}

defaults:
  image: toolchain
  timeout: 1h
  # The package `project` installs into a folder of its own, which comes before any release that the image holds.
  env:
    PATH: /opt/project/bin:$PATH
    LD_LIBRARY_PATH: /opt/project/lib:$LD_LIBRARY_PATH
    CMAKE_PREFIX_PATH: /opt/project:$CMAKE_PREFIX_PATH
    PKG_CONFIG_PATH: /opt/project/lib/pkgconfig:$PKG_CONFIG_PATH

stages:
  build:
    compiler_cache: ccache
    run:
      - |
        export CMAKE_GENERATOR=Ninja
        # With this flag, programs load the libraries that were built with them, whatever LD_LIBRARY_PATH offers.
        export LDFLAGS="${LDFLAGS:-} -Wl,--disable-new-dtags"
        # xargs splits the options as a shell would, with their quotes, and runs nothing that they hold.
        xargs cmake -S . -B ci-build --no-warn-unused-cli -DCMAKE_BUILD_TYPE="$BUILD_TYPE" \
          -DCMAKE_INSTALL_PREFIX=/opt/project -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_INSTALL_RPATH='$ORIGIN/../lib' \
          <<< "$CMAKE_OPTIONS"
      - ninja:
          folder: ci-build
          # Name only what install() takes here, and the tests that a change does not reach are not compiled either.
          targets: all
          # A branch runs only the tests that its change reaches. The main branch runs them all.
          tests: changed
          # Any other file that the build does not use counts for every test.
          ignore: ["*.md", docs/, ci.schema.json]
      - |
        DESTDIR="$PWD/ci-staging" cmake --install ci-build --config "$BUILD_TYPE"
        # `test-package` reads these lists. They also keep the package of a project without install() from being empty.
        lists=ci-staging/opt/project/share/ci
        mkdir -p $lists
        find ci-build -name 'lib*.so*' -printf '%f\n' > $lists/built-libraries
        find ci-staging -type f \( -executable -o -name '*.so*' \) -printf '%P\n' > $lists/installed-binaries
    packages:
      # The tag v1.2.3 makes the version 1.2.3. A shallow clone must reach back to the latest such tag.
      project: {tree: ci-staging, version: git}
      # For a project without tests, remove this package, `tests: changed` above, and `test` as a stage and a need.
      tests: {ctest: ci-build, config: "${BUILD_TYPE}"}
    cache: true

  test:
    # To run the tests on GPUs, one on each card at a time, give the agent's label and the cards' vendor:
    # agent: gpu
    # gpu: {vendor: amd, count: all}
    tests:
      all: {runner: ctest, package: tests}

  # Away from the build folder, a library that install() left out is not found, or the image's copy takes its place.
  # Run the installed programs here too.
  test-package:
    install: project
    run: |
      cd "$CI_PREFIX/"
      lists=opt/project/share/ci
      was_built() { grep -qxF "$1" $lists/built-libraries; }
      is_of_package() { grep -qxF "$(realpath --relative-to=. "$1")" $lists/installed-binaries; }
      while read -r file; do
        while read -r library _ path; do
          path=${path% (0x*}
          if [[ $path = 'not found' ]]; then
            echo "/$file needs $library, which is not installed"
            exit 1
          elif was_built "$library" && ! is_of_package "$path"; then
            echo "/$file loads $path, and not the $library that was built"
            exit 1
          fi
        done < <(ldd "./$file" 2>&1 | grep ' => ')
      done < $lists/installed-binaries
      echo "No library is missing. Programs and libraries checked: $(wc -l < $lists/installed-binaries)"

  # A tag like v1.2.3 publishes the deb that was tested to a signed apt repository. If your tags have another form, or
  # the repository holds other projects, set `tag_prefix` at the top of this file.
  release:
    when: version_tag
    # Add every other stage that a release must wait for.
    needs: [test, test-package]
    fetch: project
    publish:
      apt:
        # Set this variable on Jenkins to the absolute path of a folder on the agents, or to s3://bucket/prefix.
        url: {env: APT_REPOSITORY}
        # For S3, also name a credential that holds the access key and the secret key:
        # credentials: apt-writer
        suite: stable
        # Builds for several GPU architectures need a component each, such as "${ARCH}".
        component: main
        # Add a Jenkins credential of the kind "Secret file": an armoured gpg key without a passphrase.
        key: apt-signing-key
