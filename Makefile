PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs proofs reports

demo: .venv/installed
	$(BIN)/absel-verify cost hover --keep height

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/sphinx-build -q -W --keep-going -E -c docs . build/site
	@echo "Open build/site/README.html"

proofs: .venv/installed-dev
	cd proofs && sh check.sh
	$(BIN)/python -m tests.certificates.through_coq

reports: .venv/installed-dev
	$(BIN)/pip install -q -e ".[prism,sb3]" "gymnasium[mujoco]"
	$(BIN)/pip install -q --no-deps icu-sepsis popgym
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
