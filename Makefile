PYTHON ?= python3
BIN = .venv/bin
OLDEST ?= .venv-oldest
# One thread each, since the tests run side by side.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST = pytest -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-all test-gpu test-oldest lint docs

demo: .venv/installed
	$(BIN)/neurosite demo --overwrite

test: .venv/installed
	$(ONE_THREAD) $(BIN)/$(PYTEST) -m 'not slow'

test-all: .venv/installed
	$(ONE_THREAD) $(BIN)/$(PYTEST)

# GPU_PYTHON can name any Python that has the dependencies, pytest and a CUDA build of PyTorch.
GPU_PYTHON ?= $(BIN)/python
WITH_SOURCE = PYTHONPATH=$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}
test-gpu: $(if $(filter $(BIN)/python,$(GPU_PYTHON)),.venv/installed)
	$(WITH_SOURCE) $(ONE_THREAD) $(GPU_PYTHON) -m pytest -q tests/gpu
	$(WITH_SOURCE) $(GPU_PYTHON) benchmarks/gpu_speed.py

# Each lower bound of pyproject.toml becomes an exact version. Other libraries are today's.
test-oldest:
	$(PYTHON) -m venv --clear $(VENV_OPTIONS) $(OLDEST)
	sed -nE 's/^ +"([a-z0-9-]+)(\[.*\])?>=([0-9.]+)",$$/\1==\3/p' pyproject.toml > $(OLDEST)/pins.txt
	$(OLDEST)/bin/pip install -q -c $(OLDEST)/pins.txt -e '.[test]'
	$(ONE_THREAD) $(OLDEST)/bin/$(PYTEST)

docs: .venv/installed
	$(BIN)/sphinx-build -q -W --keep-going docs docs/_build

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@
