#!/usr/bin/env bash
# Leaves the deb composablekernel-dev in the current folder. TARGETS names the GPUs.
set -euo pipefail

sources=$CI_CHECKOUT/projects/composablekernel

if [[ -f given.deb ]]; then
    echo "Taking the CK of CK_DEB_URL."
    cp given.deb composablekernel-dev_given.deb
elif [[ -f $sources/CMakeLists.txt ]]; then
    echo "Compiling the CK of this commit, as far as hipTensor needs it."
    cmake -G Ninja -S "$sources" -B ck-build -DCMAKE_BUILD_TYPE=Release -DGPU_ARCHS="$TARGETS" \
        -DHIPTENSOR_REQ_LIBS_ONLY=ON -DBUILD_DEV=OFF \
        -DCMAKE_PREFIX_PATH=/opt/rocm -DCMAKE_INSTALL_PREFIX=/opt/rocm -DCPACK_GENERATOR=DEB
    # With a job on every core, clang would run out of memory.
    cmake --build ck-build --target package --parallel $((($(nproc) + 1) / 2))
    mv ck-build/composablekernel-dev_*.deb .
else
    echo "This checkout has no CK, so taking that of the ROCm release."
    apt-get download composablekernel-dev
fi
