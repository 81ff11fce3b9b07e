PYTHON ?= python3
PORT ?= 8000

.PHONY: demo test lint chaos bench bench-daemon reference pins

demo: .venv-demo/installed
	.venv-demo/bin/billhook demo --port $(PORT)

test: .venv/installed
	.venv/bin/pytest $(PYTEST_FLAGS)

chaos: .venv/installed
	.venv/bin/pytest -m chaos $(PYTEST_FLAGS)

# make bench [DATA=folder] [ONLY="numbers text"]
bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.speed $(if $(DATA),"$(DATA)") $(if $(ONLY),--only $(ONLY))
	$(if $(DATA),$(if $(ONLY),,$(MAKE) bench-daemon))

bench-daemon: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.speed.served

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

reference: .venv/installed
	.venv/bin/python -m tests.project.reference

# Needs uv. It keeps every pin that still fits.
pins:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make pins" --quiet -o requirements.txt

.venv/installed: EXTRAS = [test]
.venv-bench/installed: EXTRAS = [bench]
.venv/installed .venv-bench/installed .venv-demo/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("billhook needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Installing into $(@D). This happens once."
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint requirements.txt --editable '.$(EXTRAS)'
	@touch $@
