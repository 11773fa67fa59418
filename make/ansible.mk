.PHONY: molecule-tools test-molecule

$(VENV)/.molecule: $(VENV)/.dev
	$(INSTALL) --editable '.[molecule]'
	@touch $@

molecule-tools: $(VENV)/.molecule kube-tools
	tests/molecule/install-tools .cache/molecule $(VENV)/bin/python

# A file's tests share a rig and run in order. The site takes longest, so the others share the second worker.
test-molecule: molecule-tools .cache/apptainer/bin/apptainer
	$(WITH_KUBE_TOOLS) $(VENV)/bin/python -m pytest -n 2 --dist loadfile --exitfirst $(PYTEST_ARGS) -m molecule tests/molecule

test-system: test-molecule
