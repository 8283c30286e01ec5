PYTHON ?= python3
BIN := .venv/bin
BIOME_VERSION := 2.6.11
BIOME := .tools/biome-$(BIOME_VERSION)

.PHONY: demo test lint image-check

demo: .venv/.installed
	$(BIN)/jmllc demo

# The workers already fill the cores, and BLAS threads on top of them would only spin.
test: .venv/.installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/.installed-test .venv/.installed-lint $(BIOME)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME)/node_modules/.bin/biome ci --error-on-warnings

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@

$(BIOME)/.installed:
	npm install --no-save --no-audit --no-fund --prefix $(BIOME) @biomejs/biome@$(BIOME_VERSION)
	touch $@

image-check: .venv/.installed
	deploy/image-check.sh
