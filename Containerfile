# The operator and every daemon. BASE needs glibc, libstdc++, and Python 3.11 or later with pip.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM $BASE AS build
# Such as `--no-index --find-links /wheels`, to build without an index.
ARG PIP_OPTIONS=
COPY . /source
RUN cd /source && python3 tools/bundle_runtime.py /opt/batchyard $PIP_OPTIONS

FROM $BASE
COPY --from=build /opt/batchyard /opt/batchyard
USER 65532:65532
ENTRYPOINT ["/opt/batchyard/bin/python3", "-I", "-m", "batchyard_operator"]
