# The image that every stage runs in. Install the project's own dependencies at the end.
ARG BASE_IMAGE=ubuntu:24.04
FROM ${BASE_IMAGE}
USER root

# Each tool's package has the tool's name. A base that has them all needs no network, even if it lacks ccache.
RUN set -e; \
    missing=; \
    for tool in g++ make cmake git; do \
        command -v "$tool" >/dev/null || missing="$missing $tool"; \
    done; \
    if [ -n "$missing" ]; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates ccache $missing; \
        rm -rf /var/lib/apt/lists/*; \
    fi
