# Intel's SYCL compiler, of the same release as the runtime libraries in requirements.txt.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - dpcpp_linux-64=2024.2.1
  # Left open, these would be those of a GCC that is years newer than the compiler.
  - libgcc-devel_linux-64=12.4.0
  - libstdcxx-devel_linux-64=12.4.0
  - sysroot_linux-64=2.28
  - tbb=2021.13.0
  - pip:
      - --requirement requirements.txt
