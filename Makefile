PYTHON ?= python3
BIN := .venv/bin
# Where to get torch, if not from pip's usual index. The README names that of the CPU build.
TORCH_INDEX ?=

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
ifneq ($(TORCH_INDEX),)
	$(BIN)/pip install --quiet --no-deps -c infra/constraints.txt --index-url '$(TORCH_INDEX)' torch
else ifeq ($(shell uname),Linux)
	@echo "Installing torch, which on Linux may bring several GB of CUDA. The README says how to get the CPU build."
endif
	$(BIN)/pip install --quiet -c infra/constraints.txt -e '.[dev]'
	touch $@
