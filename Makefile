PYTHON ?= python3
BIN := .venv/bin

.PHONY: sweep test peers lint bench clean

sweep: .venv/.core
	$(BIN)/minibatch-reader sweep $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

# In an environment of its own, since the peers take gigabytes.
peers: .venv-peers/.installed
	.venv-peers/bin/pytest -m peers -n 2 $(ARGS)

.venv-peers/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --editable ".[peers]"
	touch $@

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
