# The image that every stage runs in. Install the project's own dependencies at the end.
ARG BASE_IMAGE=ubuntu:24.04
FROM ${BASE_IMAGE}
USER root

# A base that has all the tools needs no network, even if it lacks ccache.
RUN set -e; \
    missing=; \
    for tool in g++ make cmake git; do \
        command -v "$tool" >/dev/null || missing="$missing $tool"; \
    done; \
    command -v ninja >/dev/null || missing="$missing ninja-build"; \
    if [ -n "$missing" ]; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates ccache $missing; \
        rm -rf /var/lib/apt/lists/*; \
    fi
