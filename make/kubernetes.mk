IMAGE ?= localhost/batchyard:0.2.0
BUILDER ?= $(firstword $(shell command -v podman || command -v docker || echo buildah))
KUBE_TOOLS ?= .cache/kubernetes/tools
WITH_KUBE_TOOLS = PATH=$(abspath $(KUBE_TOOLS))/bin:$$PATH

.PHONY: image push crds kube-tools test-kubernetes

image:
	$(BUILDER) build --file Containerfile --tag $(IMAGE) $(if $(BASE),--build-arg BASE=$(BASE)) $(IMAGE_ARGS) .

push:
	$(BUILDER) push $(IMAGE)

crds: $(VENV)/.dev
	$(VENV)/bin/python -P -m batchyard_operator.crds charts/batchyard/definitions

kube-tools:
	tests/kubernetes/install-tools $(KUBE_TOOLS)

test-kubernetes: $(VENV)/.dev kube-tools
	$(WITH_KUBE_TOOLS) $(VENV)/bin/python -m pytest $(PYTEST_ARGS) tests/kubernetes

test-system: test-kubernetes
