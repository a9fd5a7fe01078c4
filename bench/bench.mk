# make bench [CASES="small medium"] [CONTENDERS="icetender spark"] [SCALE=0.1]; see docs/performance.md.

BENCH = $(TEST_BIN)/python -m bench --cases '$(CASES)' --contenders '$(CONTENDERS)' --scale $(or $(SCALE),1)
# This one is described in docs/spark.md. `make bench` includes it unless some of the others are picked.
CLUSTER_BENCH = $(TEST_BIN)/python -m bench.cluster

.PHONY: bench bench-cluster bench-tables bench-report bench-cost lint-bench

bench: build $(TEST_ENV) $(SPARK_ENV)
	go build -o bin/slows3 ./bench/slows3
	@$(BENCH) run
	$(if $(CASES)$(CONTENDERS)$(SCALE),,@$(CLUSTER_BENCH) run)

bench-cluster: build $(TEST_ENV) $(SPARK_ENV)
	@$(CLUSTER_BENCH) run

bench-tables: $(TEST_ENV)
	@$(BENCH) tables

bench-report: $(TEST_ENV)
	@$(BENCH) report
	@$(CLUSTER_BENCH) report

bench-cost: build $(TEST_ENV)
	ICETENDER_CALLS=$(CURDIR)/bin/calls.json go test -vet=off -count 1 -run 'TestStack/calls' ./localstack
	@$(TEST_BIN)/python -m bench.cost bin/calls.json

lint: lint-bench
lint-bench: $(LINT_ENV) $(TEST_ENV)
	$(LINT_BIN)/mypy --config-file bench/mypy.ini --python-executable $(TEST_BIN)/python bench
