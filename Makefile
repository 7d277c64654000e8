PYTHON ?= python3
DIST ?= $(CURDIR)/dist
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export SPARK_LOCAL_IP ?= 127.0.0.1
# The locks are complete, and resolving them again would let pyspark-client overwrite PySpark.
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --no-deps
UV ?= uv
LOCK := $(UV) pip compile pyproject.toml --quiet --python-version 3.11 --universal --no-header --no-annotate
PYTEST := "$(BIN)/pytest" -n 2 --dist loadgroup

.PHONY: setup demo demo-spark test quick test-integration test-recommenders test-embedded \
	test-spark lint package airflow bench lock java

setup: .venv/.runtime

demo: setup
	"$(BIN)/recblend" ensemble --config conf/ensemble.yaml
	@echo && head -n 11 out/blend.csv

demo-spark: java setup
	"$(BIN)/spark-submit" jobs/ensemble.py
	@echo && head -n 11 out/blend.csv

test: .venv/.dev
	$(PYTEST) -m "not integration" $(ARGS)

quick: .venv/.dev
	$(PYTEST) -m "not slow and not spark and not integration" $(ARGS)

test-integration: java .venv/.dev
	$(PYTEST) -m integration $(ARGS)

# Other recommender libraries need their own environment, because RecTools requires NumPy 1.
# PyArrow 26 and later require NumPy 2 without declaring it.
RECOMMENDERS_ENV ?= $(CURDIR)/build/recommenders
test-recommenders:
	test -x "$(RECOMMENDERS_ENV)/bin/python" || $(PYTHON) -m venv "$(RECOMMENDERS_ENV)"
	"$(RECOMMENDERS_ENV)/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -e . \
		implicit==0.7.3 lenskit==2025.8.1 rectools==0.19.0 faiss-cpu "pyarrow<26" pytest hypothesis
	"$(RECOMMENDERS_ENV)/bin/python" -m pytest tests/integration/test_recommender_libraries.py

# The embedded engine's tests on another Python, with the newest or the lowest allowed dependencies:
# make test-embedded PYTHON=python3.11 RESOLUTION=lowest-direct
RESOLUTION ?= highest
EMBEDDED_ENV ?= $(CURDIR)/build/embedded
test-embedded:
	$(UV) venv --quiet --clear --python "$(PYTHON)" "$(EMBEDDED_ENV)"
	$(UV) pip compile pyproject.toml --quiet --python "$(EMBEDDED_ENV)" --resolution $(RESOLUTION) \
		> "$(EMBEDDED_ENV)/constraints.txt"
	$(UV) pip install --quiet --python "$(EMBEDDED_ENV)" -c "$(EMBEDDED_ENV)/constraints.txt" -e ".[test]"
	"$(EMBEDDED_ENV)/bin/python" -m pytest -m "not spark and not integration" $(ARGS)

# Spark's tests on another release, in an environment of its own: make test-spark SPARK=3.5
SPARK ?= 4.1
SPARK_ENV ?= $(CURDIR)/build/spark-$(SPARK)
test-spark: java
	test -x "$(SPARK_ENV)/bin/python" || $(PYTHON) -m venv "$(SPARK_ENV)"
	"$(SPARK_ENV)/bin/python" -m pip install --quiet --disable-pip-version-check \
		-e ".[test]" "pyspark==$(SPARK).*"
	"$(SPARK_ENV)/bin/python" -m pytest -m "spark and not integration" $(ARGS)

lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

package:
	mkdir -p "$(DIST)"
	cd lib && $(PYTHON) -m zipfile -c "$(DIST)/recblend.zip" recblend

airflow: .venv/.dev
	airflow_dags/local.sh

bench: java .venv/.dev
	"$(BIN)/python" benchmarks/run.py $(ARGS)

lock:
	$(LOCK) --extra airflow --extra connect --extra bench --extra test -o requirements-dev.lock
	$(LOCK) -c requirements-dev.lock -o requirements.lock

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" --version 2>/dev/null | grep -Eq '^[a-z]+ (1[7-9]|2[0-2])' \
		|| { echo "Spark needs Java 17 or 21: install a JDK, or set JAVA_HOME." >&2; exit 1; }

.venv/.runtime: requirements.lock pyproject.toml
	test -x "$(BIN)/pip" || $(PYTHON) -m venv .venv
	$(INSTALL) -r requirements.lock -e .
	touch $@

.venv/.dev: requirements-dev.lock .venv/.runtime
	$(INSTALL) -r requirements-dev.lock
	touch $@
