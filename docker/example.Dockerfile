# The tools that build examples/gemm. For a GPU, the base brings hipcc or nvcc.
ARG BASE_IMAGE=debian:12-slim
FROM ${BASE_IMAGE}
USER root

# A base that has all the tools needs no network, even if it lacks ccache.
RUN set -e; \
    missing=; \
    for tool in g++ make cmake; do \
        command -v "$tool" >/dev/null || missing="$missing $tool"; \
    done; \
    command -v ninja >/dev/null || missing="$missing ninja-build"; \
    if [ -n "$missing" ]; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ccache $missing; \
        rm -rf /var/lib/apt/lists/*; \
    fi
