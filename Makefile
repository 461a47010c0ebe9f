PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-other-arithmetic test-large test-wheel lint

install: .venv/installed

# OpenNMT-py caps torch below 2.3 but runs on later ones, so pip must not resolve the list.
# torch alone brings its dependencies, because those differ between platforms.
.venv/installed: requirements.txt pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt torch
	$(BIN)/pip install --quiet --no-deps --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: install
	$(BIN)/onmt_modular demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "not packaging and not large"

# int8 and bf16 round differently on other CPUs, so this stands in for a second machine.
test-other-arithmetic: install
	OMP_NUM_THREADS=1 $(BIN)/python tests/other_arithmetic.py \
		$(BIN)/pytest -n 2 --dist loadfile -m "model and not packaging and not large"

test-large: install
	$(BIN)/pytest -m large

test-wheel: install
	$(BIN)/pytest -m packaging

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
