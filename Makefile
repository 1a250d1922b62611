# Needs only make and a python3 with pip. uv and a newer Python are found or fetched.

# uv does not look at pyenv's inactive Pythons, and may be unable to download one.
PYENV_ROOT ?= $(HOME)/.pyenv
PYENV_BINS := $(wildcard $(PYENV_ROOT)/versions/3.1[2-4]*/bin)
export PATH := $(PATH):$(CURDIR)/.tools/bin:$(subst $() $(),:,$(strip $(PYENV_BINS) /usr/bin))
RUN := .venv/bin

.PHONY: book test fresh install benchmark intervals thorough long mutants lowest newest uv

book: install
	$(RUN)/shrinkage build

test: install
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/mypy
	$(RUN)/pytest -n 2 --dist loadfile

# Fails if a committed notebook's outputs are older than the code that made them.
fresh: install
	$(RUN)/shrinkage build --check

uv:
	@command -v uv >/dev/null || python3 -m pip install --quiet --upgrade --target .tools uv

install: uv
	@env uv sync --frozen --inexact --quiet $(GROUPS)

benchmark: GROUPS = --group benchmark
benchmark: install
	$(RUN)/python benchmarks/speed.py $(ONLY)

intervals: GROUPS = --group benchmark
intervals: install
	$(RUN)/python benchmarks/intervals.py
	$(RUN)/python benchmarks/gaps.py

thorough: install
	$(RUN)/pytest -n 2 --dist loadfile -m thorough

long: install
	$(RUN)/pytest -n 2 -m long

mutants: install
	$(RUN)/pytest -m mutants

# The tests, or those named in ONLY, on the oldest Python and libraries that pyproject.toml allows.
LOWEST := .venv-lowest
lowest: uv
	env uv venv --quiet --clear --python 3.12 $(LOWEST)
	env uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[dask]'
	env uv pip install --quiet --python $(LOWEST) --group dev
	$(LOWEST)/bin/pytest $(or $(ONLY),-n 2 --dist loadfile)

# The same on the newest libraries that pyproject.toml allows, whatever uv.lock holds.
NEWEST := .venv-newest
newest: uv
	env uv venv --quiet --clear $(NEWEST)
	env uv pip install --quiet --python $(NEWEST) --upgrade --editable '.[dask]' --group dev
	$(NEWEST)/bin/pytest $(or $(ONLY),-n 2 --dist loadfile)
