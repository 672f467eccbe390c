PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --constraint requirements.lock --editable

.PHONY: run test lint check examples bench test-intel fuzz lock clean

# The main job: find the coins in a photograph.
run: $(VENV)/.product
	$(BIN)/pipeline run specs/segment.toml

test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses auto --dist loadfile $(TESTS)

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs no OpenCL device.
check: $(VENV)/.product
	$(BIN)/pipeline check --strict specs

examples: $(VENV)/.product
	$(BIN)/pipeline test specs

# For example: make bench BENCH="fusion --device gpu"
bench: $(VENV)/.tools
	$(BIN)/python -m benchmarks $(BENCH)

# Intel's CPU runtime shows missing waits that PoCL hides. Once installed it is the default CPU device,
# so it has an environment of its own. x86-64 only.
test-intel: $(VENV)-intel/.tools
	$(VENV)-intel/bin/pytest --numprocesses auto --dist loadfile \
		tests/graphs tests/features tests/api

fuzz: $(VENV)/.tools
	PIPELINE_FUZZ_EXAMPLES=20000 $(BIN)/pytest tests/fuzz

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

clean:
	rm -rf $(VENV) $(VENV)-intel out specs/out

# A rule to copy. `make out/heat.npy` writes the buffer RESULT of specs/heat.toml, and does so again only
# when the spec, a kernel, a header or an input has changed.
out/%.npy: specs/%.toml | $(VENV)/.product
	$(BIN)/pipeline run $< --output $(RESULT)=$@ --depfile $@.d

RESULT = result
out/heat.npy: RESULT = u
-include $(wildcard out/*.d)

$(VENV)/.product: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python $(INSTALL) .
	sh .ci/mend-runtime $(BIN)
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/python $(INSTALL) '.[dev]'
	touch $@

$(VENV)-intel/.tools: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)-intel
	$(VENV)-intel/bin/python $(INSTALL) '.[intel,hdf5]' hypothesis pytest pytest-xdist scipy
	touch $@
