PYTHON ?= python3
# More arguments for pytest or the benchmarks, as in: make test ARGS=tests/kernel
ARGS ?=

DEMO := .venv-demo/bin
DEV := .venv/bin
KERNEL := setup.py pyproject.toml $(wildcard src/posenc/_kernels/cpu/*.[ch])
INSTALL := pip install --quiet --no-compile

# Python compiles only the modules that are used, and must be free to keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test sweep lint format bench setup clean

demo: .venv-demo/installed
	$(DEMO)/posenc info
	$(DEMO)/posenc table 1000 128
	$(DEMO)/posenc check --dim 128 --length 20000
	@mkdir -p demo
	$(DEMO)/posenc table 1500 384 --preset whisper -o demo/whisper.npy

# Each core has a worker, so the libraries' own threads would only get in the way.
test: setup
	OMP_NUM_THREADS=1 $(DEV)/python -m pytest \
		--numprocesses=logical --maxprocesses=8 --dist=worksteal $(ARGS)

# JAX compiles for each test, so its cases wait for `make test`.
quick: ARGS = tests/kernel tests/schemes -k "not jax"
quick: lint test

sweep: ARGS = tests/sweeps
sweep: test

lint: setup
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/lint-imports --no-cache --no-logo
	$(DEV)/mypy
	$(DEV)/mypy --config-file tests/typing/mypy.ini

format: setup
	$(DEV)/ruff check --fix-only
	$(DEV)/ruff format

bench: setup
	$(DEV)/python -m benchmarks $(ARGS)

setup: .venv/installed

clean:
	rm -rf .venv .venv-demo build demo dist src/*.egg-info src/posenc/_kernels/cpu/*.so

$(DEMO)/pip $(DEV)/pip: %/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "posenc needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $*

.venv/requirements: $(wildcard requirements/*.txt) | $(DEV)/pip
	$(DEV)/$(INSTALL) -r requirements/torch.txt
	$(DEV)/$(INSTALL) -r requirements/dev.txt
	@touch $@

.venv/installed: .venv/requirements

# The old kernel goes first, so that a build that fails cannot leave a stale one in use.
.venv/installed .venv-demo/installed: %/installed: $(KERNEL) | %/bin/pip
	@rm -f src/posenc/_kernels/cpu/*.so
	$*/bin/$(INSTALL) --editable .
	@touch $@
