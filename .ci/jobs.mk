# The jobs of .ci/run. They start in the order of `all`: the longest first, and short ones to fill the end.
# Make would put off a job that is not ready until all the others had started, so all have one prerequisite.
FIRST = test test-molecule test-kubernetes test-slurm test-rigs
LAST = test-root test-postgres test-accounting lint demo test-profiles
# Whatever else a makefile adds to test-system.
OTHERS = $(filter-out $(FIRST) $(LAST),$(shell sed -n 's/^test-system: //p' Makefile make/*.mk))
AS_ROOT = $(filter-out test demo,$(FIRST) $(OTHERS) $(LAST))
AS_USER = setpriv --reuid $(CI_USER) --regid $(CI_USER) --init-groups \
    env HOME=$(CI_WORK)/home USER=$(CI_USER) LOGNAME=$(CI_USER) PATH=/usr/bin:/bin \
    PYTEST_ADDOPTS='-p no:cacheprovider' HYPOTHESIS_STORAGE_DIRECTORY=$(CI_WORK)/home/hypothesis
# Each of these waits if another job is at it.
TOOLS = flock --close $(CI_WORK) make --silent kube-tools .cache/apptainer/bin/apptainer
PACKAGES = tests/rigs/slurm-rig install; tests/rigs/install-packages \
    gcc libc6-dev mpich libmpich-dev openmpi-bin libopenmpi-dev qemu-system-x86 postgresql
SELDOM_IMPORTED = packages/(kubernetes|ansible_test|mypyc?|pip|setuptools|.*/tests)/
WORKERS = 2

.PHONY: all environment packages tools $(AS_ROOT) test demo
all: packages tools environment $(FIRST) $(OTHERS) $(LAST)

# Other users cannot write byte code here, and would compile it at every start. Collecting makes the rest.
environment:
	.ci/job $@ sh -ec 'PIP_COMPILE=0 make --silent .venv/.molecule; \
	    .venv/bin/python -m compileall -qq -j0 -x "$(SELDOM_IMPORTED)" .venv/lib runtime operator || :; \
	    .venv/bin/python -m pytest --collect-only >/dev/null || :'

packages:
	.ci/job $@ sh -ec '$(PACKAGES)'

tools:
	.ci/job $@ $(TOOLS)

test test-slurm: WORKERS = 4

$(AS_ROOT): environment
	.ci/job $@ sh -ec '$(PACKAGES); $(TOOLS); make $@ WORKERS=$(WORKERS)'

test demo: environment
	.ci/job $@ sh -ec '$(PACKAGES); exec "$$@"' - $(AS_USER) make $@ WORKERS=$(WORKERS)
