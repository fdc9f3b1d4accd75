# Builds and tests RPP, MIVisionX and rocAL. The base is an Ubuntu image with ROCm, its apt repository and PyTorch.
ARG BASE_IMAGE=rocm/pytorch:latest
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
        build-essential ca-certificates clang cmake file git pkg-config \
        half rocm-hip-runtime-dev openmp-extras-dev rocblas-dev miopen-hip-dev migraphx-dev \
        libavcodec-dev libavformat-dev libavutil-dev libswscale-dev libjpeg-dev libturbojpeg0-dev \
        liblmdb-dev libnifti-dev libomp-dev libopencv-dev libprotobuf-dev libsndfile1-dev \
        protobuf-compiler pybind11-dev python3-dev rapidjson-dev; \
    rm -rf /var/lib/apt/lists/*; \
    python3 -m pip install --no-cache-dir openpyxl pandas
