# The base is Debian or Ubuntu with Python. PACKAGES adds ONNX Runtime and PyTorch if it lacks them.
ARG BASE_IMAGE=python:3.11.13-slim-bookworm
FROM ${BASE_IMAGE}
USER root

ARG APT_PACKAGES=
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends espeak-ng ffmpeg ${APT_PACKAGES} \
    && rm -rf /var/lib/apt/lists/*

ARG PACKAGES=
COPY requirements.txt /tmp/
RUN python3 -m pip install --no-cache-dir --requirement /tmp/requirements.txt ${PACKAGES}
