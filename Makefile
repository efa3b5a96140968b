PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
# uv installs no bytecode. If Python may not keep any either, every command takes three times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-long lint benchmark browser

demo: .venv/.run
	@$(BIN)/blind-policy demo

test: lint browser
	$(PYTEST) tests/live/test_journey.py tests/method tests/files tests/protocol tests/test_repository.py

test-all: lint browser
	$(PYTEST) -m 'not long'

test-long: browser
	$(BIN)/pytest -m long

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

benchmark: .venv/.dev
	$(BIN)/python -m benchmarks

browser: .venv/.dev
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && grep -qx ID=debian /etc/os-release \
	     && apt-get update -qq && apt-get install -y -qq chromium >/dev/null; } \
	|| $(BIN)/playwright install chromium

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "blind-policy needs Python 3.15 or later: run make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.run: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[improve]'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[improve,ml,dev]'
	@touch $@ .venv/.run
