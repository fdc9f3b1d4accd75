# Builds and tests hipTensor. The base is an Ubuntu image with ROCm and its apt repository, and without CK.
ARG BASE_IMAGE=rocm/dev-ubuntu-24.04:7.2.4
FROM ${BASE_IMAGE}
USER root

ENV LANG=C.UTF-8 PATH=/opt/rocm/bin:${PATH}

# apt's lists stay, since the stage `ck` may download a package without being root.
# The tests read their YAML with LLVM. Python checks the library's exports, and labels the tests by tier.
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    build-essential ca-certificates ccache cmake curl file git libzstd-dev ninja-build python3 python3-yaml \
    rocm-llvm-dev zlib1g-dev
