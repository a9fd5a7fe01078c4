# Installs MinIO, the real S3 server of the tests, as $(TOOLS)/minio/bin/minio. It takes conda-forge's build where
# there is one to be had, and otherwise compiles it, which takes minutes.

MINIO_CONDA  := minio-server=2025.01.20.14.49.07
MINIO_MODULE := github.com/minio/minio@v0.0.0-20260212201848-7aac2a2c5b7c
MINIO_ENV    := $(TOOLS)/minio/pins-$(firstword $(shell cksum tools/minio.mk))

$(MINIO_ENV):
	rm -rf $(@D)
	{ command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix $(@D) --override-channels -c conda-forge $(MINIO_CONDA); } || \
		GOBIN=$(@D)/bin go install $(MINIO_MODULE)
	touch $@

tools test test-race: $(MINIO_ENV)
