#!/usr/bin/env bash
# Runs the pinned golangci-lint, installing it on first use outside the product's go.mod.
set -euo pipefail

version=2.12.2
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/jsonnet-controller/golangci-lint-$version

if [[ ! -x $prefix/bin/golangci-lint ]] && command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "golangci-lint=$version" >&2 || true
fi
if [[ ! -x $prefix/bin/golangci-lint ]]; then
  GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
exec "$prefix/bin/golangci-lint" "$@"
