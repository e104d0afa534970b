PYTHON ?= python3
BIN := .venv/bin
IMAGE ?= pruneguard
PYTHON_IMAGE ?= python:3.11-slim-bookworm

.PHONY: test test-in-lab test-outside-lab twins unit check demo bench image image-test lock

# The tests start Python hundreds of times, and each start would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

# Kubernetes and Helm spend much of a short life collecting garbage and waking threads, so they trade memory
# for CPU, and each keeps to one core.
PYTEST := GOGC=400 GOMEMLIMIT=2GiB GOMAXPROCS=1 $(BIN)/pytest
LAB_TESTS := $(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder

# Every check and test, and the demo. The lab often waits for Kubernetes, so the rest runs beside it.
test: .venv/installed
	@$(MAKE) --no-print-directory --jobs 2 test-in-lab test-outside-lab

test-in-lab: .venv/installed
	$(LAB_TESTS) -m "not twin" tests/e2e

test-outside-lab: check
	$(PYTEST) -m "not twin" --ignore tests/e2e

# The tests of the stand-ins, and of what goes wrong without pruneguard.
twins: .venv/installed
	$(LAB_TESTS) -m twin tests/e2e

# All the tests that need no control plane.
unit: .venv/installed
	$(PYTEST) -n 2 --dist worksteal tests/unit

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

demo: .venv/installed
	@$(BIN)/python -m lab.demo

bench: .venv/installed
	@$(BIN)/python -m lab.bench

# Needs buildah, but no container engine. docs/development.md says what BUILDAH_FLAGS is for.
image:
	buildah build $(BUILDAH_FLAGS) --build-arg PYTHON_IMAGE=$(PYTHON_IMAGE) --tag $(IMAGE) .

image-test: image .venv/installed
	PRUNEGUARD_LAB_IMAGE=$(IMAGE) $(BIN)/pytest tests/e2e/shipped/test_image.py

# Needs uv. Run it after changing the dependencies in pyproject.toml.
LOCK := uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(LOCK) pyproject.toml --generate-hashes -o requirements.lock
	$(LOCK) pyproject.toml --extra dev -c requirements.lock -o requirements-dev.lock
	echo hatchling | $(LOCK) - -c requirements-dev.lock --generate-hashes -o requirements-build.lock
	echo flux-local==8.4.0 | uv pip compile -q --python-version 3.13 --no-header --no-annotate - -o lab/bench/flux-local.lock

# pip comes first, since the one that Python 3.11 brings takes three times as long over the rest.
.venv/installed: pyproject.toml requirements-dev.lock
	@echo "Installing Python dependencies into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -q --no-compile -c requirements-dev.lock pip
	@$(BIN)/pip install -q --no-compile --no-deps -r requirements-dev.lock
	@$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	@touch $@
