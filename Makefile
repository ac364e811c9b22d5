PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-oldest test-free-threaded lint

demo: .venv/installed
	$(BIN)/python examples/stream_sample.py
	$(BIN)/datapipe bench

test: .venv/installed-dev .venv/flower/installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(TESTS)

test-oldest: .venv/oldest/installed
	.venv/oldest/bin/python -m pytest $(TESTS)

test-free-threaded: .venv/free-threaded/installed
	.venv/free-threaded/bin/python -m pytest $(TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	touch $@

.venv/oldest/installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv .venv/oldest
	.venv/oldest/bin/python -m pip install --quiet -e . "numba==0.61.0" "numpy==1.26.4" pytest pytest-timeout scipy
	touch $@

# PyPI has no build of zstandard for this Python, and compiling it takes minutes.
.venv/free-threaded/installed: pyproject.toml | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/free-threaded --channel conda-forge python-freethreading=3.14 pip zstandard
	.venv/free-threaded/bin/python -m pip install --quiet -e . pytest pytest-timeout
	touch $@

# Flower is a test oracle. It pins older versions of packages that the others use, so it lives apart.
.venv/flower/installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/flower
	.venv/flower/bin/python -m pip install --quiet "flwr>=1.42,<2"
	touch $@
