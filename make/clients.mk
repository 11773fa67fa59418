.PHONY: test-clients

SYSTEM_MARKERS += or clients

# Other people's Slurm clients, on one local cluster.
test-clients: $(VENV)/.dev .cache/clients/.installed
	$(VENV)/bin/python -m pytest $(PYTEST_ARGS) -m clients tests/clients

.cache/clients/.installed: tests/clients/requirements.txt
	tools/make-venv $(PYTHON) .cache/clients
	.cache/clients/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --requirement $<
	@touch $@

test-system: test-clients
