#!/usr/bin/env bash
# Builds the image as an OCI archive: image.sh FILE. The Makefile sets the variables.
set -euo pipefail

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

case $VARIANT in
plain) base=${BASE:-scratch} ;;
bash) base=${BASE:-debian:13-slim} ;;
*)
  echo "Error: VARIANT must be plain or bash, not '$VARIANT'" >&2
  exit 1
  ;;
esac
templates=
if [[ $TEMPLATES == image ]]; then
  templates=$stage/templates
  go run ./hack/templates -watches "$WATCHES" copy "$templates"
fi

hack/build.sh "linux/$ARCH" "$stage/jsonnet-controller"
mkdir -p "$(dirname "$1")"
output=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
go run -C hack/image . -binary "$stage/jsonnet-controller" -templates "$templates" -base "$base" -arch "$ARCH" \
  -version "$VERSION" -tag "${IMG:-jsonnet-controller:latest}" -o "$output"
