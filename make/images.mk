.PHONY: test-images

SYSTEM_MARKERS += or images

# Needs root, micromamba, and Debian's mpich and libmpich-dev.
test-images: $(VENV)/.dev .cache/apptainer/bin/apptainer
	$(VENV)/bin/python -m pytest $(PYTEST_ARGS) -m images tests/images

.cache/apptainer/bin/apptainer:
	micromamba create --yes --quiet --prefix $(abspath .cache/apptainer) --override-channels -c conda-forge apptainer=1.4

test-system: test-images
