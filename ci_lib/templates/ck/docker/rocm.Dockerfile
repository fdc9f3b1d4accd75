# Builds and tests Composable Kernel. The base is Ubuntu 24.04, with or without ROCm.
ARG BASE_IMAGE=ubuntu:24.04
FROM ${BASE_IMAGE}
USER root

ENV LANG=C.UTF-8 HIP_PLATFORM=amd PATH=/opt/rocm/bin:${PATH}

# One of CK's generators imports pyparsing. hipTensor's tests read their YAML with LLVM, which needs zlib and zstd, and
# whose headers are a package of their own up to ROCm 7.2.
RUN set -e; \
    apt-get update; \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        build-essential ca-certificates ccache cmake cppcheck curl file git \
        libdrm-dev libelf-dev libnuma-dev libzstd-dev ninja-build pkg-config \
        python3-dev python3-pip python3-pyparsing python3-pytest python3-setuptools python3-venv python3-wheel \
        zlib1g-dev; \
    if apt-cache show rocm-llvm-dev >/dev/null 2>&1; then apt-get install -y rocm-llvm-dev; fi; \
    rm -rf /var/lib/apt/lists/*

# CK's sources are laid out by exactly this release. Even 18.1.8 rejects some of them.
RUN python3 -m venv /opt/clang-format \
    && /opt/clang-format/bin/pip install --no-cache-dir clang-format==18.1.3 \
    && ln -s /opt/clang-format/bin/clang-format /usr/local/bin/clang-format-18

# COMPILER is "release" or empty for ROCm's own, "therock" for that of the latest nightly ROCm, or else a branch or a
# whole commit hash of ROCm/llvm-project.
ARG COMPILER=release
ARG ROCM_VERSION=7.13
ARG RELEASES=https://repo.amd.com/rocm/tarball-multi-arch
ARG NIGHTLIES=https://rocm.nightlies.amd.com/tarball-multi-arch
RUN set -e; \
    if [ "$COMPILER" = therock ]; then \
        name=$(curl -fsSL "$NIGHTLIES/" | grep -oE 'therock-dist-linux-multiarch-[0-9][0-9a-z.]*\.tar\.gz' \
            | sort -V | tail -n 1); \
        url=$NIGHTLIES/${name:?no nightly ROCm is listed}; \
    elif command -v hipcc; then \
        exit; \
    else \
        case $ROCM_VERSION in *.*.*) version=$ROCM_VERSION ;; *) version=$ROCM_VERSION.0 ;; esac; \
        url=$RELEASES/therock-dist-linux-multiarch-$version.tar.gz; \
    fi; \
    curl -fsSL -o /tmp/rocm.tar.gz "$url"; \
    rm -rf /opt/rocm; \
    mkdir /opt/rocm; \
    tar -xzf /tmp/rocm.tar.gz -C /opt/rocm; \
    rm /tmp/rocm.tar.gz; \
    echo /opt/rocm/lib > /etc/ld.so.conf.d/rocm.conf; \
    ldconfig

RUN set -e; \
    case ${COMPILER:-release} in release | therock) ln -s /opt/rocm/llvm /opt/clang; exit ;; esac; \
    git init --quiet /llvm-project; \
    cd /llvm-project; \
    git fetch --depth 1 -- https://github.com/ROCm/llvm-project "$COMPILER"; \
    git checkout --quiet FETCH_HEAD; \
    cmake -G Ninja -S llvm -B build -DCMAKE_BUILD_TYPE=Release -DLLVM_ENABLE_ASSERTIONS=ON \
        -DLLVM_TARGETS_TO_BUILD='AMDGPU;X86' -DLLVM_ENABLE_PROJECTS='clang;lld' -DLLVM_ENABLE_RUNTIMES=compiler-rt; \
    cmake --build build; \
    ln -s /llvm-project/build /opt/clang

# Both `clang++` and `hipcc` now mean the chosen compiler. A newer one would pack its code objects in a format that the
# release's runtime cannot read.
ENV HIP_CLANG_PATH=/opt/clang/bin PATH=/opt/clang/bin:${PATH} ROCM_PATH=/opt/rocm COMPRESSED_BUNDLE_FORMAT_VERSION=2
