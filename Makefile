ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
else
BIN := .venv/bin
endif

# Python 3.11 comes first because OpenNMT-py, and so the tests, run on it on every platform.
# `make install PYTHON=...` names another.
CANDIDATES := python3.11 "py -3.11" python3.12 "py -3.12" python3.13 "py -3.13" python3 python
IS_USABLE := import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
NO_PYTHON := This needs Python 3.11, 3.12 or 3.13 with its venv module. \
	Install one, or name it with: make install PYTHON=/path/to/python

.PHONY: install demo test test-other-arithmetic test-large test-wheel lint

install: .venv/installed

.venv/pyvenv.cfg:
	@for python in $(if $(PYTHON),"$(PYTHON)",$(CANDIDATES)); do \
		if $$python -c "$(IS_USABLE)" 2>/dev/null; then \
			echo "$$python -m venv .venv"; exec $$python -m venv .venv; \
		fi; \
	done; \
	echo "$(NO_PYTHON)" >&2; exit 1

# OpenNMT-py caps torch below 2.3 but runs on later ones, so pip must not resolve the list.
# torch alone brings its dependencies, because those differ between platforms.
# On a GPU CTranslate2 needs cuBLAS 12, which this torch does not bring.
.venv/installed: requirements.txt pyproject.toml setup.py | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --constraint requirements.txt torch
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	if command -v nvidia-smi >/dev/null; then $(BIN)/python -m pip install --quiet nvidia-cublas-cu12; fi
	$(BIN)/onmt_modular compile-kernels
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

# The full install, the light one, and Python 3.13 without OpenNMT-py.
test-wheel: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m packaging

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
