version: 1
name: pinned-tests
stages:
  build:
    image: ci-lib-test/base
    run: cmake -B build
    packages: {tests: {ctest: build}}
  test:
    image: ci-lib-test/base
    shards: 2
    tests:
      all: {runner: ctest, package: tests, retries: 1}
