# Builds and tests Composable Kernel. The base is a Debian or Ubuntu image that has ROCm's compiler.
ARG BASE_IMAGE=rocm/dev-ubuntu-22.04:6.2
FROM ${BASE_IMAGE}
USER root

ENV LANG=C.UTF-8 PATH=/opt/rocm/bin:${PATH} CMAKE_GENERATOR=Ninja

# A wrong base is better found now than at the start of a build.
RUN for tool in hipcc rocminfo; do \
        command -v "$tool" >/dev/null || { echo "BASE_IMAGE has no $tool: name a ROCm image." >&2; exit 1; }; \
    done

# CK's sources are laid out by clang-format 12, which Ubuntu has up to 22.04; other versions disagree in places.
# Clang takes its C++ headers from the newest GCC that it finds, on Ubuntu 22.04 often a GCC 12 without them.
# hipTensor's tests read their YAML with LLVM.
RUN set -e; \
    apt-get update; \
    offered() { apt-get install --simulate "$1" >/dev/null 2>&1 && echo "$1"; }; \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        build-essential ca-certificates ccache cmake cppcheck file git ninja-build pkg-config python3 \
        $(offered clang-format-12 || echo clang-format) \
        $(offered libstdc++-12-dev || true) \
        $(offered rocm-llvm-dev || true) \
        zlib1g-dev; \
    rm -rf /var/lib/apt/lists/*

# A branch or a whole commit hash of ROCm/llvm-project. "release", or nothing, keeps the base's compiler.
ARG LLVM_REF=release
RUN set -e; \
    if [ "${LLVM_REF:-release}" = release ]; then ln -s "$(hipconfig --hipclangpath)/.." /opt/clang; exit; fi; \
    git init --quiet /llvm-project; \
    cd /llvm-project; \
    git fetch --depth 1 -- https://github.com/ROCm/llvm-project "$LLVM_REF"; \
    git checkout --quiet FETCH_HEAD; \
    cmake -S llvm -B build -DCMAKE_BUILD_TYPE=Release -DLLVM_ENABLE_ASSERTIONS=ON \
        -DLLVM_TARGETS_TO_BUILD='AMDGPU;X86' -DLLVM_ENABLE_PROJECTS='clang;lld' -DLLVM_ENABLE_RUNTIMES=compiler-rt; \
    cmake --build build; \
    ln -s /llvm-project/build /opt/clang

# Both `clang++` and `hipcc` now mean the chosen compiler.
ENV HIP_CLANG_PATH=/opt/clang/bin PATH=/opt/clang/bin:${PATH}
