"""Only a build with DPBENCH_SYCL puts the extension here, as compiled.py."""
