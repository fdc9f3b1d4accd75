# The base is Debian or Ubuntu with Python 3.10 to 3.12. PACKAGES adds ONNX Runtime and PyTorch if it lacks them.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}
USER root

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends espeak-ng ffmpeg \
    && rm -rf /var/lib/apt/lists/*

ARG PACKAGES=
COPY requirements.txt /tmp/
RUN python3 -m pip install --no-cache-dir --requirement /tmp/requirements.txt ${PACKAGES}
