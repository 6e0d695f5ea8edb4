PYTHON ?= python3
BASE ?= HEAD~1
PARTS ?=
BOOK ?=
BIN := .venv/bin

.PHONY: run kernels test test-long lint docs book perf perf-instructions perf-selftest peers

run: .venv/has-package
	$(BIN)/esl11bench run

# Once, so that the tests' two processes do not both compile them.
kernels: .venv/has-dev
	$(BIN)/esl11bench compile

test: kernels
	$(BIN)/pytest -q -n 2 --dist worksteal

test-long: kernels
	$(BIN)/pytest -q -n 2 -m long

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every page is read afresh, and a warning is an error, so a broken link or anchor fails the build.
docs: .venv/has-docs
	rm -rf build/site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . build/site
	@echo 'Open build/site/index.html'

book: .venv/has-package
	$(BIN)/python -m benchmarks.book $(BOOK)

perf: .venv/has-package
	$(BIN)/python -m benchmarks.gate '$(BASE)'

perf-instructions: .venv/has-package
	$(BIN)/python -m benchmarks.gate --instructions '$(BASE)'

perf-selftest: .venv/has-package
	$(BIN)/python -m benchmarks.gate.selftest

peers: .venv/has-peers
	$(BIN)/python -m benchmarks.peers $(PARTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
