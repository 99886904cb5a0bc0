PYTHON ?= python3
BIN := .venv/bin

.PHONY: sweep test lint bench clean

sweep: .venv/.core
	$(BIN)/minibatch-reader sweep $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Numba's cache lives here too.
clean:
	find reader -name __pycache__ -prune -exec rm -r {} +

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# One stamp for each extra.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
