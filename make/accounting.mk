.PHONY: test-accounting bench-accounting

# Slurm's packages bring MariaDB. The tests on PostgreSQL run in test-postgres.
test-accounting: $(VENV)/.dev
	test -x /usr/sbin/slurmdbd -a -x /usr/sbin/mariadbd || tests/rigs/slurm-rig install
	$(VENV)/bin/python -m pytest -n 2 $(PYTEST_ARGS) -m mariadb tests/accounting

bench-accounting: $(VENV)/.dev
	$(VENV)/bin/python -m benchmarks.accounting $(ACCOUNTING_ARGS)

test-system: test-accounting

ifndef BENCH_ARGS
bench: bench-accounting
endif
