# A SYCL compiler and the frameworks that dpbench measures, on a base that has the device drivers.
# dpbench itself is not in the image: each run builds it from the checkout.
ARG BASE_IMAGE=intel/oneapi-runtime:2024.2.1-0-devel-ubuntu22.04
FROM condaforge/miniforge3:24.9.2-0 AS environment
COPY environment.yml requirements.txt /tmp/
RUN conda env create --prefix /opt/sycl --file /tmp/environment.yml

FROM ${BASE_IMAGE}
USER root
RUN set -e; \
    apt-get update; \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends git; \
    rm -rf /var/lib/apt/lists/*
COPY --from=environment /opt/sycl /opt/sycl

# Conda's compilers and OpenCL need their activation scripts. Every step is a Bash script, and so reads BASH_ENV.
RUN echo 'unset BASH_ENV; for script in /opt/sycl/etc/conda/activate.d/*.sh; do . "$script" || :; done' > /etc/sycl.sh
ENV LANG=C.UTF-8 CONDA_PREFIX=/opt/sycl PATH=/opt/sycl/bin:${PATH} BASH_ENV=/etc/sycl.sh
