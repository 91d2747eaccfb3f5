CACHE := $(or $(QWP_CACHE),$(HOME)/.cache/qwp)
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.installed
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
# The operator's extras are left out, since its kopf needs a newer click than the worker does.
WORKER_EXTRAS := $(addprefix --extra ,dashboard django hiredis mysql opentelemetry sentry)

# The tests that `make test-versions` runs twice. Together they use every dependency of the worker.
CORE += tests/packaging/test_lower_bounds.py tests/worker/test_run_job.py
CORE += tests/contract/test_publishing.py::test_a_wrong_argument_is_named_and_nothing_is_queued
CORE += tests/contract/test_first_push.py
CORE += tests/admin/test_docs.py tests/dashboard/test_guards.py
CORE += tests/admin/test_failed.py::test_at_a_terminal_delete_asks_first_and_shows_progress
CORE += tests/redis/test_servers.py tests/redis/test_url_parameters.py tests/redis/test_names.py
CORE += tests/redis/test_announced_tls.py tests/redis/test_dropped_connections.py
CORE += tests/redis/test_failover.py::test_jobs_run_on_a_cluster_before_and_after_a_failover
CORE += tests/monitoring/test_job_log.py tests/monitoring/test_prometheus.py
CORE += tests/monitoring/test_db_metrics_workers.py::test_a_burst_flushes_before_it_ends
CORE += $(addprefix tests/application/,test_around_job.py test_calling_handlers.py test_context.py)
CORE += $(addprefix tests/application/,test_django.py test_docs.py test_payloads.py)
CORE += tests/application/test_tracing.py::test_one_trace_runs_from_a_push_to_its_job_and_on

.PHONY: help demo demo-image demo-down test test-versions test-lowest test-newest test-django
.PHONY: lint generate e2e soak bench bench-cluster bench-sizing images requirements

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-14s %s\n", $$1, $$2}'

demo: cluster-tools $(VENV) ## Start a cluster, and watch a pool grow from zero and shrink again
	@$(BIN)/python -m e2e.demo

demo-image: $(VENV) ## Build FOLDER=... as TAG=..., and load it into the demo's cluster
	@$(BIN)/python -m e2e.demo_image "$(FOLDER)" "$(TAG)"

demo-down: $(VENV) ## Remove the demo's cluster
	@$(BIN)/python -m e2e.manage down demo

test: test-tools $(VENV) ## Run the tests that need no cluster
	$(BIN)/pytest -n 3 $(ARGS)

test-versions: test-lowest test-newest test-django ## Run the next three targets

test-lowest: versions-tools $(BIN)/uv ## Run a core of the tests on the oldest Python and dependencies
	$(call test_core,lowest,python3.11,--requirements requirements/lowest.txt)

test-newest: versions-tools $(BIN)/uv ## Run it on the newest Python
	$(call test_core,newest,python3.15,--requirements requirements/dev.txt)

# Django 6.0 needs Python 3.12, and these tests set Django up in pytest's own process.
test-django: CORE := tests/django_tasks
test-django: versions-tools $(BIN)/uv ## Run the tests of the backend for django.tasks
	$(call test_core,django,python3.15,--requirements requirements/dev.txt)

# $(call test_core,NAME,PYTHON,PACKAGES) runs the core in a new environment, .venv/NAME.
# Python must be free to keep bytecode, or every process that a test starts compiles it again.
define test_core
@PATH="$(CACHE)/bin:$$PATH" $(BIN)/uv venv --quiet --clear --python $2 .venv/$1
@$(BIN)/uv pip install --quiet --python .venv/$1 $3 --editable .
PYTHONDONTWRITEBYTECODE= .venv/$1/bin/pytest -n 3 $(or $(ARGS),$(CORE))
endef

lint: lint-tools $(VENV) ## Check style, types, imports, Lua, the workflow and generated files
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(CACHE)/bin:$$PATH" actionlint .github/workflows/*.yaml
	PATH="$(CACHE)/bin:$$PATH" shellcheck .ci/run e2e/node.sh scripts/install-tools scripts/unchanged-by
	luacheck --quiet worker/qwp/store/lua
	$(BIN)/python scripts/check_lua.py worker/qwp/store/lua
	scripts/unchanged-by $(MAKE) --no-print-directory generate

generate: $(VENV) ## Write the CRD, the dashboards and the reference pages
	@set -e; for script in scripts/generate_*.py; do echo $$script; $(BIN)/python $$script; done

e2e: cluster-tools browser-tools $(VENV) ## Run the tests that need a cluster, in one of their own
	$(BIN)/pytest -c e2e/pytest.ini $(or $(ARGS),e2e)

soak: cluster-tools $(VENV) ## Run 1,000,000 jobs through an upgrade, scaling, rollouts and faults
	$(BIN)/python -m e2e.soak $(ARGS)

bench: $(VENV) ## Compare the worker with other queues' workers
	$(BIN)/python -m benchmarks $(ARGS)

bench-cluster: cluster-tools $(VENV) ## Measure the operator on a cluster
	$(BIN)/python -m benchmarks.cluster $(ARGS)

bench-sizing: $(if $(findstring --cluster,$(ARGS)),cluster-tools) $(VENV) ## Measure what sizing costs
	$(BIN)/python -m benchmarks.sizing $(ARGS)

images: cluster-tools $(VENV) ## Build dist/qwp-worker.tar and dist/qwp-operator.tar
	$(BIN)/python -m e2e.manage images dist

requirements: $(VENV) ## Pin what pyproject.toml asks for; ARGS=--upgrade moves the pins
	$(PIN) $(ARGS) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	$(PIN) pyproject.toml -c requirements/dev.txt -o requirements/worker.txt \
		--extra hiredis --extra mysql --extra dashboard
	$(PIN) pyproject.toml -c requirements/dev.txt -o requirements/operator.txt \
		--extra hiredis --extra operator
	echo hatchling | $(PIN) - -c requirements/dev.txt -o requirements/build.txt
	$(PIN) pyproject.toml $(WORKER_EXTRAS) --resolution lowest-direct --no-deps | \
		$(PIN) $(ARGS) pyproject.toml $(WORKER_EXTRAS) --group test -c - -o requirements/lowest.txt
	echo 'celery[redis]==5.5.*' | $(PIN) $(ARGS) pyproject.toml - -o requirements/celery.txt

%-tools:
	@scripts/install-tools $*

$(BIN)/uv:
	@$(PYTHON) -c 'import ensurepip, tomllib' 2>/dev/null || { \
		echo "Please install Python 3.11 or newer with its venv module (on Debian: python3-venv)," \
			"or name one: make PYTHON=python3.13" >&2; exit 1; }
	@echo "Creating .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint requirements/dev.txt uv

$(VENV): pyproject.toml requirements/dev.txt | $(BIN)/uv
	@echo "Installing Python packages into .venv"
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--requirements requirements/dev.txt --group dev --editable .
	@touch $@
