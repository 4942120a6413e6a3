.DEFAULT_GOAL := help
SHELL := bash

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -X github.com/jsonnet-controller/jsonnet-controller/internal/cli.version=$(VERSION)
WATCHES ?= $(if $(filter-out webapp,$(EXAMPLE)),examples/$(EXAMPLE)/watches.json,watches.json)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build bin/jsonnet-controller
	go build -ldflags '$(LDFLAGS)' -o bin/jsonnet-controller .

.PHONY: run
run: build ## Run the manager against $KUBECONFIG (WATCHES=file, ARGS=flags)
	bin/jsonnet-controller run --watches '$(WATCHES)' $(ARGS)

.PHONY: demo
demo: build ## Create, edit, drift and delete a WebApp on a throwaway control plane
	@go build -o bin/dev ./hack/dev
	@bin/dev -watches watches.json hack/demo.sh

.PHONY: dev
dev: build ## Run the manager on a throwaway control plane until Ctrl-C (EXAMPLE=name or WATCHES=file)
	@go build -o bin/dev ./hack/dev
	@bin/dev -watches '$(WATCHES)'

# Go's test cache cannot see the sources of the binary that the tests build, so it is turned off.
.PHONY: test
test: ## Run every test, on a real API server (RACE=1 adds the race detector)
	go test $(if $(RACE),-race) -count=1 -p 1 -timeout 40m ./...
	go test -C hack/image ./...

.PHONY: chaos
chaos: ## Run the full fault tests, and fuzz the parsers (SEED=number, FUZZTIME=duration)
	go test -count=1 -timeout 60m -v ./test/chaos -full -seed $(or $(SEED),1) | grep -v '^=== '; exit $${PIPESTATUS[0]}
	set -e; for target in internal/inventory:Decode internal/inventory:DecodeShell internal/condition:Parse pkg/watches:Load; do \
		go test "./$${target%:*}" -run '^$$' -fuzz "^Fuzz$${target#*:}$$" -fuzztime $(or $(FUZZTIME),20s); done

.PHONY: bench
bench: build ## Measure the manager against a bare client (ARGS='-parents 10000')
	@go build -o bin/bench ./hack/bench
	@bin/bench $(ARGS)

.PHONY: docs
docs: ## Write docs/cli.md from the commands' help
	go test ./internal/cli -run TestReference -update

.PHONY: lint
lint: ## Run gofmt, go vet and golangci-lint
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	hack/golangci-lint.sh run ./...
	cd hack/image && go vet ./... && ../golangci-lint.sh run ./...

# Packaging and deployment. docs/deploying.md explains the variables.
TEMPLATES ?= configmap
CONFIG ?= config
OVERLAY ?= $(CONFIG)/default
KUBECTL ?= kubectl
VARIANT ?= plain
ARCH ?= $(shell go env GOARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
SETTINGS = CLI=bin/jsonnet-controller $(foreach name,WATCHES TEMPLATES CONFIG OVERLAY KUBECTL IMG VARIANT BASE ARCH VERSION,$(name)='$($(name))')

ifneq ($(filter-out configmap image,$(TEMPLATES)),)
$(error TEMPLATES must be configmap or image, not '$(TEMPLATES)')
endif

.PHONY: manifests
manifests: build ## Generate the CRDs, the RBAC and the templates' ConfigMap in config/
	@$(SETTINGS) hack/generate.sh '$(CONFIG)'

.PHONY: check-manifests
check-manifests: build ## Fail if `make manifests` would change anything
	@set -e; fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; cp -R '$(CONFIG)/.' "$$fresh"; \
	$(SETTINGS) hack/generate.sh "$$fresh"; \
	diff -ru '$(CONFIG)' "$$fresh" || { echo "$(CONFIG)/ is stale; run 'make manifests' and commit the result"; exit 1; }

# The field manager is the manager's own, so that it can later drop what a CRD file no longer has.
.PHONY: install
install: manifests ## Apply the CRDs to the current cluster
	@! grep -q '^kind:' '$(CONFIG)/crd/crds.yaml' || '$(KUBECTL)' apply --server-side --force-conflicts --field-manager jsonnet-controller --kustomize '$(CONFIG)/crd'

.PHONY: deploy
deploy: install ## Deploy to the current cluster (IMG=image, the first time)
	@$(SETTINGS) hack/deploy.sh up

.PHONY: undeploy
undeploy: build ## Stop the manager and release its parents; keeps them, their children and the CRDs
	@$(SETTINGS) hack/deploy.sh down

.PHONY: image
image: ## Build dist/image.tar, an OCI archive, without Docker (IMG=name, VARIANT=bash, TEMPLATES=image)
	@$(SETTINGS) hack/image.sh '$(DIST)/image.tar'

.PHONY: dist
dist: ## Build archives and checksums for Linux and macOS in dist/
	@$(SETTINGS) hack/dist.sh '$(DIST)' $(PLATFORMS)
