PYTHON ?= python3
BIN := .venv/bin

.PHONY: test unit check demo bench lock

# Kubernetes and Helm spend much of a short life collecting garbage, so they trade memory for CPU.
test: check
	GOGC=400 GOMEMLIMIT=1500MiB $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# All the tests that need no control plane.
unit: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal tests/unit

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

demo: .venv/installed
	@$(BIN)/python -m lab.demo

bench: .venv/installed
	@$(BIN)/python -m lab.bench

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.lock
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --extra dev \
		-c requirements.lock -o requirements-dev.lock

.venv/installed: pyproject.toml requirements-dev.lock
	@echo "Installing Python dependencies into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -q --no-compile --no-deps -r requirements-dev.lock
	@$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	@touch $@
