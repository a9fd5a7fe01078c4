# `sam build` calls build-<LogicalId> here, with ARTIFACTS_DIR set. The flags are the root
# Makefile's, so that a static executable comes out whatever the caller's environment holds.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)

build-%:
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -trimpath -buildvcs=false -tags lambda.norpc \
		-ldflags '-s -w -X icetender/internal/model/version.stamp=$(VERSION)' \
		-o '$(ARTIFACTS_DIR)/bootstrap' ./$(shell echo $* | tr A-Z a-z)

# The same functions for this machine, which the emulator runs.
.PHONY: host
host:
	CGO_ENABLED=0 go build -trimpath -buildvcs=false -tags lambda.norpc -ldflags '-s -w' -o ../bin/functions/ ./...
