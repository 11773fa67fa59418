.PHONY: test-profiles

# With Slurm's own sh5util. The other profile tests run in test, test-root and test-rigs.
test-profiles: $(VENV)/.dev
	test -x /usr/bin/sh5util || tests/rigs/slurm-rig install
	$(VENV)/bin/python -m pytest $(PYTEST_ARGS) -m slurm tests/profiles

test-system: test-profiles
