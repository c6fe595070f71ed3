PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all docs benchmarks

demo: $(VENV)/has-experiments
	$(BIN)/python -m experiments.demo

# The workers fill the cores already, and BLAS threads would only spin against them.
test: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test-all: test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m thorough

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

benchmarks: $(VENV)/has-benchmarks
	$(BIN)/python -m experiments.benchmarks $(JOBS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
