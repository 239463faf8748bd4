PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MAKEFLAGS += --jobs=2

.PHONY: demo test lint pytest gpu

demo: $(VENV)/installed
	$(BIN)/seqlab train --time 20s

test: lint pytest

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

gpu: $(VENV)/installed
	$(BIN)/pytest -q tests/test_devices.py
	$(BIN)/python benchmarks/gpu.py

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile torch==2.13.0
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@
