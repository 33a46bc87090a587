PYTHON ?= python3
LOCAL_UV := .otnn/bin/uv
UV := $(LOCAL_UV)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export UV_PROJECT_ENVIRONMENT := $(CURDIR)/.venv

# Installs the project with the extras in $(1). --inexact keeps the extras that another target installed.
# uv downloads the interpreter in .python-version if it is absent, and recreates a .venv that has another version.
# It compiles only the dependencies, so with PYTHONDONTWRITEBYTECODE each command would compile src again.
define sync_environment
"$(UV)" sync --locked --inexact $(addprefix --extra=,$(1))
@"$(BIN)/python" -m compileall -q src
@grep -q MLFLOW_DISABLE_TELEMETRY "$(BIN)/activate" || echo 'export MLFLOW_DISABLE_TELEMETRY=true' >> "$(BIN)/activate"
endef

.PHONY: run test lint golden benchmark gpu-check install install-dev install-benchmark

run: install
	"$(BIN)/dvc" repro

test: install-dev
	"$(BIN)/pytest" --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

golden: install-dev
	"$(BIN)/python" tests/golden_values.py

gpu-check: install-dev
	"$(BIN)/pytest" --numprocesses 4 -m gpu
	"$(BIN)/python" -m benchmarks.gpu --corpora "$(CORPORA)" $(OPTIONS)

benchmark: install-benchmark
	"$(BIN)/python" -m benchmarks --corpora "$(CORPORA)" $(OPTIONS)

install install-dev install-benchmark: $(filter $(LOCAL_UV),$(UV))

install:
	$(call sync_environment)

install-dev:
	$(call sync_environment,cluster dashboard dev)

install-benchmark:
	$(call sync_environment,cluster dashboard dev benchmark)

# Runs outside the checkout, where a pyenv shim cannot fail on a .python-version that is not installed.
$(LOCAL_UV): scripts/install_uv.py
	cd / && $(PYTHON) "$(CURDIR)/$<" "$(CURDIR)/$@"
