PYTHON ?= python3.11
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install demo test lint manual-test cluster-test bench java

install: .venv/installed

demo: java install
	$(BIN)/trafficlib demo

test: java install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

manual-test: java install
	$(BIN)/pytest -m manual

cluster-test: java install .venv/mlflow/installed
	$(BIN)/pytest -m cluster

bench: java install
	@test -n "$(DATA)" || { echo "Name the data: make bench DATA=folder. See docs/benchmarks.md."; exit 2; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	@$(BIN)/python benchmarks/run.py "$(DATA)" $(ONLY) $(if $(CACHE),--cache "$(CACHE)")

.venv/installed: pyproject.toml constraints.txt
	@python=; for each in $(PYTHON) python3 python; do \
		if $$each -c 'import sys; sys.exit(sys.version_info[:2] != (3, 11))' 2>/dev/null; \
		then python=$$each; break; fi; \
	done; \
	if [ -z "$$python" ]; then \
		echo "Python 3.11 was not found. Install it (Debian 12: apt install python3.11-venv;" \
			"macOS: brew install python@3.11; anywhere: uv python install 3.11)," \
			"or name it: make PYTHON=/path/to/python3.11"; \
		exit 1; \
	fi; \
	$$python -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

.venv/mlflow/installed: docker/mlflow.txt | install
	$(BIN)/python -m venv .venv/mlflow
	.venv/mlflow/bin/pip install --quiet --requirement docker/mlflow.txt
	@touch $@

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -q 'version "17' || { \
		echo "Java 17 was not found. Install it (Debian or Ubuntu: apt install" \
			"openjdk-17-jre-headless; macOS: brew install openjdk@17), or point JAVA_HOME at it."; \
		exit 1; \
	}
