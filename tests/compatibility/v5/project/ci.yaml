version: 1
name: pinned-builds
stages:
  build:
    compiler_cache: ccache
    run:
      - cmake -G Ninja -B build
      - ninja: {folder: build}
      - mkdir -p tree/opt && cp build/libkernels.a tree/opt/
    packages:
      kernels: {tree: tree}
