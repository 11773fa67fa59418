.PHONY: chaos

# Needs root, and Debian's gcc, iproute2 and postgresql. test-postgres has a short run.
chaos: $(VENV)/.dev
	$(VENV)/bin/python -m tests.chaos $(CHAOS_ARGS)
