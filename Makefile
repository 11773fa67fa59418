# `demo`, `test` and `lint` need only Python 3.11 and make. The others need root and what .ci/run installs.
PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
# Most tests wait rather than compute, so there are more workers than cores.
WORKERS ?= 4
PYTEST = $(VENV)/bin/python -m pytest -n $(WORKERS) --dist loadgroup $(PYTEST_ARGS)
# Each of these has a target of its own, under test-system.
SYSTEM_MARKERS = slurm or postgres or mariadb or kubernetes or molecule
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint test-root test-rigs test-slurm test-postgres test-system bench constraints
.NOTPARALLEL:

demo: $(VENV)/.runtime
	@$(VENV)/bin/python -P -m batchyard demo

test: $(VENV)/.dev
	$(PYTEST) -m 'not (root or rig or $(SYSTEM_MARKERS))'

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

test-root: $(VENV)/.dev
	@setpriv --reuid 61001 --regid 61001 --clear-groups env $(abspath $(VENV))/bin/python -Pc 'import batchyard.cli' \
	    || { echo 'These tests need root, and a checkout and a PYTHON that other users can read.' >&2; exit 1; }
	$(PYTEST) -m 'root and not (rig or $(SYSTEM_MARKERS))'

test-rigs: $(VENV)/.dev
	$(PYTEST) -m 'rig and not ($(SYSTEM_MARKERS))'

test-slurm: $(VENV)/.dev
	$(PYTEST) tests/conformance

test-postgres: $(VENV)/.dev
	$(PYTEST) -m postgres

test-system: test-slurm test-postgres

bench: $(VENV)/.dev
	$(WITH_KUBE_TOOLS) $(VENV)/bin/python -m benchmarks $(BENCH_ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf .cache/constraints
	tools/make-venv $(PYTHON) .cache/constraints
	.cache/constraints/bin/python -m pip install --quiet '.[molecule]'
	.cache/constraints/bin/python -m pip freeze --exclude batchyard >constraints.txt

$(VENV)/.created:
	tools/make-venv $(PYTHON) $(VENV)
	@touch $@

$(VENV)/.runtime: $(VENV)/.created pyproject.toml constraints.txt
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.created pyproject.toml constraints.txt
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.runtime

include $(wildcard make/*.mk)
