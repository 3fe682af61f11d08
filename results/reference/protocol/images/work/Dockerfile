# For the workloads that do an agent's work. Sandboxes have no network, so all inputs are here.
FROM debian:trixie-slim AS tools
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    ca-certificates gcc git libc6-dev make python-is-python3 python3-pip python3-pytest python3-venv \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/*

# A stage of its own, so that the host's settings stay out of the image.
FROM tools AS inputs
ARG PACKAGE=jupyterlab
ARG FILES=5000
ARG HOST_CA_BUNDLE
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_TRUSTED_HOST
COPY . /recipe
RUN sh /recipe/gather.sh /opt/inputs

FROM tools
COPY --from=inputs /opt/inputs /opt/inputs
ENV LANG=C.UTF-8 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /workspace
CMD ["bash"]
