# Builds and tests RPP, MIVisionX and rocAL. The base is an Ubuntu image with ROCm, its apt repository and PyTorch.
ARG BASE_IMAGE=rocm/pytorch:rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.8.0
FROM ${BASE_IMAGE}
USER root

ENV LANG=C.UTF-8 PATH=/opt/rocm/bin:/opt/rocm/llvm/bin:${PATH}

# ROCm's own builds of the three must never stand in for those under test: remove them, and keep apt from them.
RUN set -e; \
    present=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | \
        sed -nE 's/^installed ((rpp|mivisionx|rocal)(-[a-z]+)?)$/\1/p'); \
    [ -z "$present" ] || apt-get purge -y $present; \
    printf '%s\n' 'Package: rpp rpp-* mivisionx mivisionx-* rocal rocal-*' \
        'Pin: release o=repo.radeon.com' 'Pin-Priority: -1' > /etc/apt/preferences.d/00-under-test

RUN set -e; \
    apt-get update; \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        build-essential ca-certificates ccache clang cmake file git ninja-build pkg-config \
        half rocm-hip-runtime-dev openmp-extras-dev rocblas-dev miopen-hip-dev migraphx-dev \
        rocdecode-dev rocjpeg-dev \
        libavcodec-dev libavformat-dev libavutil-dev libswscale-dev libjpeg-dev libturbojpeg0-dev \
        liblmdb-dev libomp-dev libopencv-dev libprotobuf-dev libsndfile1-dev \
        protobuf-compiler pybind11-dev python3-dev zlib1g-dev; \
    rm -rf /var/lib/apt/lists/*; \
    python3 -m pip install --no-cache-dir openpyxl==3.1.5 pandas==2.2.3 PyYAML==6.0.2

# RPP's tests ask for this commit. Debian's libnifti-dev names files that it lacks, which stops their CMake project.
ARG NIFTI_REPOSITORY=https://github.com/NIFTI-Imaging/nifti_clib.git
ARG NIFTI_REF=84e323cc3cbb749b6a3eeef861894e444cf7d788
RUN set -e; \
    git init --quiet /tmp/nifti; \
    cd /tmp/nifti; \
    git fetch --depth 1 -- "$NIFTI_REPOSITORY" "$NIFTI_REF"; \
    git checkout --quiet FETCH_HEAD; \
    cmake -S . -B build -DBUILD_TESTING=OFF -DNIFTI_BUILD_APPLICATIONS=OFF; \
    cmake --build build --target install; \
    rm -rf /tmp/nifti

# rocAL does not compile with RapidJSON's last release, which is what Ubuntu packages. This commit is of February 2025.
ARG RAPIDJSON_REPOSITORY=https://github.com/Tencent/rapidjson.git
ARG RAPIDJSON_REF=24b5e7a8b27f42fa16b96fc70aade9106cf7102f
RUN set -e; \
    git init --quiet /tmp/rapidjson; \
    cd /tmp/rapidjson; \
    git fetch --depth 1 -- "$RAPIDJSON_REPOSITORY" "$RAPIDJSON_REF"; \
    git checkout --quiet FETCH_HEAD; \
    cmake -S . -B build -DRAPIDJSON_BUILD_DOC=OFF -DRAPIDJSON_BUILD_EXAMPLES=OFF -DRAPIDJSON_BUILD_TESTS=OFF; \
    cmake --install build; \
    rm -rf /tmp/rapidjson
