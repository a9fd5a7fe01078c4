# Go's race detector needs a C compiler. With none on PATH, Debian's is installed.

# The packages that share memory between goroutines, and those whose tests drive them.
RACE_PACKAGES := $(addprefix ./internal/, app/web config/secret control/... engine/... iceberg/... maintenance/...)

.PHONY: test-race c-compiler
test-race: build c-compiler $(TEST_ENV)
	CGO_ENABLED=1 go test -vet=off -race -timeout 20m $(RACE_PACKAGES)

c-compiler:
	@command -v "$$(go env CC)" >/dev/null || $(call apt-install,gcc libc6-dev,Install a C compiler.)
