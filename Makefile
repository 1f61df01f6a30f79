PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since many tests wait on a broker or a server.
WORKERS ?= $(shell expr $$(nproc) + 1)

.PHONY: install demo test field lint bench lock docs

# An editable install compiles none of our own modules, and each start of a command would.
install: .venv/installed
	@$(BIN)/python -m compileall -q wire dbc agent collector simulators

.venv/installed: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--requirements requirements.lock --editable .
	touch $@

demo: install
	$(BIN)/odolake-sim demo

test: install
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal -m 'not field'
	@echo 'Left out: the tests on vcan, systemd, the image, clean installs and long recipes; see docs/testing.md.'

field: install
	$(BIN)/pytest -m field

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

docs: install
	$(BIN)/python -m manual

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock pyproject.toml
