#!/usr/bin/env bash
# Builds the binary that is shipped, in archives and images alike: build.sh OS/ARCH FILE
set -euo pipefail

CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} go build -trimpath -o "$2" \
  -ldflags "-s -w -X github.com/jsonnet-controller/jsonnet-controller/internal/cli.version=${VERSION:-devel}" .
