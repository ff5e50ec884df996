PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint wheel

demo: .venv/ready
	$(BIN)/skerry demo --workspace skerry-demo

test: .venv/ready
	$(BIN)/pytest -n 2 --dist loadfile

quick: .venv/ready
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: .venv/ready
	rm -rf dist
	$(BIN)/python -m build --wheel

.venv/ready: pyproject.toml infra/constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c infra/constraints.txt -e '.[dev]'
	touch $@
