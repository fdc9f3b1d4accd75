# Builds and tests hipTensor. The base is an Ubuntu image with ROCm and its apt repository, and without CK.
ARG BASE_IMAGE=rocm/dev-ubuntu-22.04:6.3
FROM ${BASE_IMAGE}
USER root

ENV LANG=C.UTF-8 PATH=/opt/rocm/bin:${PATH} CMAKE_GENERATOR=Ninja

# apt's lists stay, since the stage `ck` downloads a package without being root.
# The tests read their YAML with LLVM. Clang takes its C++ headers from the newest GCC that it finds.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential ca-certificates ccache cmake curl file git libstdc++-12-dev ninja-build rocm-llvm-dev zlib1g-dev
