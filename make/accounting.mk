.PHONY: test-accounting

# Slurm's packages bring MariaDB. The tests on PostgreSQL run in test-postgres.
test-accounting: $(VENV)/.dev
	test -x /usr/sbin/slurmdbd -a -x /usr/sbin/mariadbd || tests/rigs/slurm-rig install
	$(VENV)/bin/python -m pytest -n 2 $(PYTEST_ARGS) -m mariadb tests/accounting

test-system: test-accounting
