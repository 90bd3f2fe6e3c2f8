PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs gpu

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed
	$(BIN)/python -m pytest -n 2 --dist worksteal -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed
	$(BIN)/python -m sphinx -W docs build/docs

gpu: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[cuda]"
	$(BIN)/python -m pytest -q tests/runtime/test_gpu.py
	$(BIN)/python benchmarks/gpu.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
