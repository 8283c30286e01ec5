PYTHON ?= python3
BIN := .venv/bin
BIOME_VERSION := 2.6.11
BIOME := .tools/biome-$(BIOME_VERSION)
WORKERS ?= 3

# What drives a browser, a cluster, an install or the docs. `test` runs all the rest, so no test is left out.
SYSTEM_TESTS := tests/test_docs.py tests/cli/test_cluster.py tests/deploy tests/web
CONTAINER_TESTS := tests/deploy/test_containers.py
# Three workers fill two cores, since some tests wait. BLAS threads on top of them would only spin.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n $(WORKERS) --dist worksteal

# Otherwise every process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-system lint compose-check

demo: .venv/.installed
	$(BIN)/jmllc demo

test: .venv/.installed-test
	$(PYTEST) $(addprefix --ignore=,$(SYSTEM_TESTS))

test-system: .venv/.installed-test .venv/.installed-lint
	$(PYTEST) $(SYSTEM_TESTS) --ignore=$(CONTAINER_TESTS)

compose-check: .venv/.installed-test
	deploy/with-engine.sh $(BIN)/pytest $(CONTAINER_TESTS)

lint: .venv/.installed-test .venv/.installed-lint $(BIOME)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME)/node_modules/.bin/biome ci --error-on-warnings

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@

$(BIOME)/.installed:
	npm install --no-save --no-audit --no-fund --prefix $(BIOME) @biomejs/biome@$(BIOME_VERSION)
	touch $@
