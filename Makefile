PYTHON ?= python3
BUNDLE ?= dist/nightmill-bundle.tar
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --durations=20
KERNELS := $(wildcard worker/kernels/*.cpp worker/kernels/*.h)
# uv is many times as fast as pip, but does not read pip's settings.
INDEX = $(shell $(BIN)/pip config get global.index-url 2>/dev/null || echo "$$PIP_INDEX_URL")
INSTALL = $(BIN)/uv pip install --quiet --python $(VENV) --constraints constraints.txt $(addprefix --default-index=,$(INDEX))
# uv leaves modules to be compiled at their first use. If that is not saved, each start of Nightmill takes a second longer.
unexport PYTHONDONTWRITEBYTECODE
# The steps that take long go side by side.
AT_ONCE := $(MAKE) --silent --no-print-directory --jobs

.PHONY: demo test test-all lint install bundle docs clean model-check model-download

demo: model-check
	@$(AT_ONCE) $(VENV)/.llama $(VENV)/.nightmill model-download
	@$(BIN)/nightmill models pull >/dev/null
	$(BIN)/nightmill run demo/inbox --summarize --labels-file demo/labels.toml --fields-file demo/fields.toml
	@$(BIN)/nightmill report last --output "$(CURDIR)/demo/report.html"

test: install
	@echo "The first run downloads two models, of 490 MB in all."
	$(PYTEST) --numprocesses auto --dist worksteal -m 'not slow and not two_cores'
	$(PYTEST) -m 'not slow and two_cores'

test-all: test
	$(PYTEST) --numprocesses auto --dist worksteal -m 'slow and not two_cores'
	$(PYTEST) -m 'slow and two_cores'
	.ci/check-install

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(KERNELS) tests/support/emulated/*.h
	$(BIN)/mypy
	$(BIN)/lint-imports

install:
	@$(AT_ONCE) $(VENV)/.llama $(VENV)/.all-kernels $(VENV)/.dev

bundle:
	@$(AT_ONCE) $(VENV)/.llama $(VENV)/.nightmill
	@$(BIN)/python -m install.llama build/portable --portable
	@$(BIN)/python -m install.bundle build/portable "$(BUNDLE)" $(MODEL)

docs: install
	$(BIN)/python docs/make_reference.py

clean:
	rm -rf $(VENV) build dist *.egg-info worker/kernels/*.so demo/report.html

model-check: $(VENV)/.packages
	@$(BIN)/python -m install.model check

# Its child processes need the path, as Nightmill is yet to be installed.
model-download:
	@PYTHONPATH="$(CURDIR)" $(BIN)/python -m install.model fetch

# Each step of the set-up leaves a file in .venv when it is done, so one that is stopped goes on from there.
$(VENV)/.uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Nightmill needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	@$(PYTHON) -m install.prerequisites
	@echo "Setting up $(VENV), once. It takes a few minutes, and goes on where it was if you stop it."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	@touch $@

$(VENV)/.packages: pyproject.toml constraints.txt | $(VENV)/.uv
	@echo "Installing Python packages"
	@echo llama-cpp-python | $(INSTALL) --excludes - --requirements pyproject.toml --group build
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/.packages
	@echo llama-cpp-python | $(INSTALL) --excludes - --requirements pyproject.toml --extra dev
	@touch $@

$(VENV)/.llama: constraints.txt install/llama.cmake | $(VENV)/.packages
	@$(BIN)/python -m install.llama build/native
	@$(INSTALL) --reinstall-package llama-cpp-python build/native/*.whl
	@touch $@

# Only the tests need the kernels for other CPUs than this one.
$(VENV)/.nightmill: ONLY = $(shell $(BIN)/python -c 'from worker.kernels.choice import *; print(*runnable_builds()[:1])')
$(VENV)/.nightmill $(VENV)/.all-kernels: pyproject.toml setup.py $(KERNELS) | $(VENV)/.packages
	@echo "Compiling Nightmill's kernels"
	@rm -f worker/kernels/*.so $(VENV)/.all-kernels
	@ONLY_KERNELS=$(ONLY) $(INSTALL) --no-deps --no-build-isolation --reinstall-package nightmill --editable .
	@$(BIN)/python -m compileall -q jobs worker
	@touch $@ $(VENV)/.nightmill
