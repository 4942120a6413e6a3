.DEFAULT_GOAL := help
SHELL := bash

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -X github.com/jsonnet-controller/jsonnet-controller/internal/cli.version=$(VERSION)
WATCHES ?= $(if $(filter-out webapp,$(EXAMPLE)),examples/$(EXAMPLE)/watches.json,watches.json)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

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

.PHONY: test
test: ## Run every test, on a real API server (RACE=1 adds the race detector)
	go test $(if $(RACE),-race) -p 1 -timeout 40m ./...

.PHONY: lint
lint: ## Run gofmt, go vet and golangci-lint
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet ./...
	hack/golangci-lint.sh run ./...
