# The compilers and frameworks of environments/conda-linux-sycl.yml, on a base that has the device drivers.
# dpbench itself is not in the image: each run builds it from the checkout.
ARG BASE_IMAGE=intel/oneapi-runtime:latest
FROM condaforge/miniforge3:latest AS environment
COPY conda-linux-sycl.yml /tmp/
RUN conda env create --prefix /opt/sycl --file /tmp/conda-linux-sycl.yml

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
