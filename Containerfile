# The operator and every daemon. BASE needs glibc, libstdc++, and Python 3.11 or later with pip.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM $BASE AS system
# For ssh and directory users. Make it empty where BASE has no apt, or to do without them.
ARG PACKAGES="openssh-server sssd-ldap libnss-sss libpam-sss"
RUN dpkg -s $PACKAGES >/dev/null 2>&1 || [ -z "$PACKAGES" ] || { apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $PACKAGES && \
    rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*; }

FROM system AS build
# Such as `--no-index --find-links /wheels`, to build without an index.
ARG PIP_OPTIONS=
COPY . /source
RUN cd /source && python3 tools/bundle_runtime.py /opt/batchyard $PIP_OPTIONS

FROM system
COPY --from=build /opt/batchyard /opt/batchyard
USER 65532:65532
ENTRYPOINT ["/opt/batchyard/bin/python3", "-I", "-m", "batchyard_operator"]
