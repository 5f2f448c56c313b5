PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
KERNELS := $(wildcard worker/kernels/*.cpp worker/kernels/*.h)

# llama-cpp-python is compiled for this CPU. Its multimodal library is not needed.
export CMAKE_ARGS += -DLLAVA_BUILD=OFF
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc 2>/dev/null || echo 4)

.PHONY: demo test test-all lint install docs clean

demo: $(READY)
	$(BIN)/nightmill run examples --summarize --labels business,politics,sport

test: $(READY)
	@echo "The first run downloads a model of 270 MB."
	$(BIN)/pytest --numprocesses auto --dist worksteal -m 'not slow and not two_cores'
	$(BIN)/pytest -m 'not slow and two_cores'

test-all: test
	$(BIN)/pytest --numprocesses auto --dist worksteal -m 'slow and not two_cores'
	$(BIN)/pytest -m 'slow and two_cores'
	.ci/check-install

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(KERNELS) tests/emulated/*.h
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

docs: $(READY)
	$(BIN)/python docs/make_reference.py

clean:
	rm -rf $(VENV) build dist *.egg-info worker/kernels/*.so

$(READY): pyproject.toml constraints.txt setup.py $(KERNELS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Nightmill needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	@echo "Setting up $(VENV). The first time, this compiles llama.cpp: about 8 minutes on two cores, less on more."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@$(BIN)/python -m compileall -q jobs worker
	@touch $@
