# .python-version says 3.14 because orjson, lz4 and cvxpy's OSQP have no builds for 3.15 yet.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
PORT ?= 8000

.PHONY: demo test kernels lint chaos bench bench-daemon reference pins

demo: .venv-demo/installed
	.venv-demo/bin/billhook demo --port $(PORT)

# Many tests wait on a daemon or a broker, so three workers suit even two cores.
test: kernels
	.venv/bin/pytest --numprocesses 3 $(PYTEST_FLAGS)

# Or each worker and each daemon would compile them for itself.
kernels: .venv/installed
	.venv/bin/python -c 'from billhook.core.warmup import compile_kernels; compile_kernels()'

chaos: kernels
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
	uv pip compile pyproject.toml --all-extras --universal --python-version $(PYTHON_VERSION) \
		--no-annotate --custom-compile-command "make pins" --quiet -o requirements.txt

.venv/installed: EXTRAS = [test]
.venv-bench/installed: EXTRAS = [bench]
.venv/installed .venv-bench/installed .venv-demo/installed: pyproject.toml requirements.txt
	@command -v $(PYTHON) >/dev/null || { echo "billhook needs Python $(PYTHON_VERSION). Install it, or name it: make PYTHON=PATH"; exit 1; }
	@echo "Installing into $(@D). This happens once."
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint requirements.txt --editable '.$(EXTRAS)'
	@touch $@
