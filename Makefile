# Each target sets up what it needs in .venv. Tests whose real parts are missing are skipped;
# .ci/run installs those parts and forbids skips.
BIN := .venv/bin
READY := .venv/.developing
TORCH ?= torch==2.13.0

.PHONY: test test-fast lint test-vm test-once test-pythons bench docs picture deb

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

test-fast: $(READY)
	$(BIN)/pytest --numprocesses auto -m "not (real or slow or vm or once)" $(PYTEST_ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Boots whole Debian guests under QEMU.
test-vm: $(READY)
	scripts/test-vm $(PYTEST_ARGS)

# Large downloads and full kernel builds.
test-once: $(READY)
	$(BIN)/pytest -m once $(PYTEST_ARGS)

test-pythons:
	scripts/test-pythons

bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

# The pages that are made from the product itself.
docs: $(READY)
	$(BIN)/python scripts/make_docs.py

picture: $(READY)
	$(BIN)/python -m scripts.make_picture

deb:
	scripts/make-deb dist

$(READY): pyproject.toml
	@echo "Setting the tests up in .venv; with PyTorch that downloads up to 3 GB."
	scripts/make-venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]' $(TORCH)
	touch $@
