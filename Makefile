PYTHON ?= python3
VENV ?= .venv
CONDA ?= micromamba
BIN := $(VENV)/bin
INSTALL := -m pip install --quiet --constraint requirements.lock --editable

.PHONY: run test test-quick lint check examples bench mutants test-pocl test-rusticl run-oldest fuzz lock clean

# The main job: find the coins in a photograph.
run: $(VENV)/.product
	$(BIN)/pipeline run specs/segment.toml

test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses auto --dist loadfile $(TESTS)

# For use between edits: tests that need no process of their own, and fewer random graphs.
test-quick: $(VENV)/.tools
	PIPELINE_RANDOM_GRAPHS=1 $(BIN)/pytest --quick --numprocesses 2 --dist loadfile \
		$(addprefix tests/,graphs api check opencl_c cli engine formats planner report) \
		$(addprefix --ignore=tests/,cli/test_portability.py opencl_c/test_must_and_may.py planner/test_scaling.py) \
		$(addprefix --ignore=tests/,opencl_c/test_random_kernels.py check/test_proofs.py planner/test_invariants.py) \
		$(addprefix --ignore=tests/report/test_,figures.py pictures.py plan_text.py timeline.py)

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

# Plants mistakes, and counts how many `check` finds. It takes some minutes. For example: make mutants MUTANTS="--seed 2"
mutants: $(VENV)/.tools
	$(BIN)/python -m benchmarks.mutants $(MUTANTS)

# The tests that launch kernels, on conda-forge's PoCL. Needs micromamba, or CONDA=conda.
# It is loaded alone, since it shares its LLVM with every other driver in the process.
# If it crashes under bare pyopencl, there is nothing of ours to test, and the tests are skipped.
test-pocl: export OCL_ICD_VENDORS = $(abspath $(VENV)-pocl/lib/libpocl.so)
test-pocl: $(VENV)/.tools $(VENV)-pocl/lib/libpocl.so
	unset OCL_ICD_FILENAMES; $(BIN)/python -X faulthandler -c "import pyopencl; pyopencl.get_platforms()[0].get_devices()"; \
	if [ $$? -gt 128 ]; then echo "SKIPPED: conda-forge's PoCL crashes on this machine, even without pipeline"; \
	else PIPELINE_DEVICE=cpu- $(MAKE) test TESTS="tests/graphs tests/features tests/api tests/launches tests/fusion \
		tests/examples/test_results.py tests/folding/test_loops.py tests/folding/test_random_loops.py \
		--ignore tests/api/test_notebook.py" examples; fi

# The library on a device that has no double. Needs Mesa's rusticl, which Debian calls mesa-opencl-icd.
test-rusticl: $(VENV)/.tools
	RUSTICL_ENABLE=llvmpipe $(BIN)/pipeline run specs/saxpy.toml --device rusticl
	RUSTICL_ENABLE=llvmpipe $(BIN)/pytest --numprocesses auto --dist worksteal tests/std/test_no_double.py

# The main job, with each dependency at its lower bound.
run-oldest:
	$(PYTHON) -m venv --clear $(VENV)-oldest
	$(PYTHON) .ci/lower-bounds.py > $(VENV)-oldest/constraints.txt
	$(VENV)-oldest/bin/python -m pip install --quiet --constraint $(VENV)-oldest/constraints.txt .
	$(VENV)-oldest/bin/pipeline run --help > /dev/null
	$(VENV)-oldest/bin/pipeline run specs/segment.toml --out-dir $(VENV)-oldest
	$(VENV)-oldest/bin/pipeline test specs/segment.toml

fuzz: $(VENV)/.tools
	PIPELINE_FUZZ_EXAMPLES=20000 $(BIN)/pytest tests/fuzz

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock

clean:
	rm -rf $(VENV) $(VENV)-pocl $(VENV)-oldest out specs/out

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
	touch $@

$(VENV)/.tools: $(VENV)/.product
	$(BIN)/python $(INSTALL) '.[dev]'
	touch $@

$(VENV)-pocl/lib/libpocl.so:
	$(CONDA) create --quiet --yes --prefix $(abspath $(VENV)-pocl) --override-channels --channel conda-forge pocl-cpu
