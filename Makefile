PYTHON ?= python3
CUDA ?= cuda13
MAMBA ?= micromamba
BIN := .venv/bin

.PHONY: sweep test properties slow oldest gpu-sim gpu-test gpu-bench peers long public-bugs lint bench

sweep: .venv/.core
	$(BIN)/minibatch-reader sweep $(ARGS)

test: .venv/.test
	$(BIN)/pytest tests -n auto --maxprocesses 4 --dist worksteal $(ARGS)

properties: .venv/.test
	$(BIN)/pytest property_tests -n auto --maxprocesses 4 --dist worksteal $(ARGS)

slow: .venv/.test
	$(BIN)/pytest -m "slow and not long" -n 2 --dist worksteal $(ARGS)

# The tests again, with each dependency at its lower bound.
oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) tests/lower_bounds.py > .venv-oldest/constraints.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/constraints.txt --editable ".[test]"
	NUMBA_CACHE_DIR=.venv-oldest/kernels .venv-oldest/bin/pytest -n auto --maxprocesses 4 $(ARGS)

# The GPU's tests and a sweep, with real CuPy on simulated GPUs. The older CuPy gets the strictest schedule.
SIMULATED := .venv-peers/bin/python -m pytest -p tests.backends.cuda.simulator tests/backends/cuda -n 2
gpu-sim: .venv-peers/.installed
	$(SIMULATED) $(ARGS)
	PYTHONPATH=.venv-peers/cupy-14.2 $(SIMULATED) -k "not eager and not random and not variant and not framework_finds" $(ARGS)
	.venv-peers/bin/python -m tests.backends.cuda.simulator sweep --device cuda --epoch-size 1000,all --start-epoch 1 --dtype float16

# These two need an NVIDIA GPU. Pass CUDA=cuda12 for an older driver.
gpu-test: .venv/.test .venv/.$(CUDA)
	REQUIRE_GPU=1 $(BIN)/pytest $(ARGS)
	$(BIN)/minibatch-reader sweep --device cuda --dtype float16,bfloat16,float32,float64

gpu-bench: .venv/.bench .venv/.$(CUDA)
	$(BIN)/python -m benchmarks gpu

# In an environment of its own, since the peers take gigabytes.
peers: .venv-peers/.installed .venv-seaweedfs/bin/weed
	PATH="$$PATH:$(CURDIR)/.venv-seaweedfs/bin" .venv-peers/bin/pytest -m "peers and not long" -n 2 --dist loadfile $(ARGS)

# What CI has no time for. Run it before a release.
long: .venv-peers/.installed
	.venv-peers/bin/pytest -m long -n 2 $(ARGS)
	PYTHONPATH=.venv-peers/cupy-14.2 $(SIMULATED) -k framework_finds
	.venv-peers/bin/python -m tests.backends.cuda.simulator sweep --device cuda --epoch-size 1000,all --dtype float16,float32

.venv-peers/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --no-compile --editable ".[peers]"
	@# Off the path, since Lightning imports any torchvision, and a CUDA build of it fails beside a CPU build of PyTorch.
	.venv-peers/bin/python -m pip install --quiet --upgrade --no-deps --target .venv-peers/apart torchvision==0.28.0
	.venv-peers/bin/python -m pip install --quiet --upgrade --no-deps --target .venv-peers/cupy-14.2 cupy-cuda13x==14.2.0
	touch $@

# The S3 server of the remote tests. MAMBA may be micromamba, mamba or conda.
.venv-seaweedfs/bin/weed:
	$(MAMBA) create --quiet --yes --prefix "$(CURDIR)/.venv-seaweedfs" --channel conda-forge seaweedfs

# Faults of other libraries, on the versions that have them. It installs those under .venv-bugs.
public-bugs:
	$(PYTHON) -m public_bugs $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# One stamp for each extra.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
