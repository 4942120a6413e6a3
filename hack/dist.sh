#!/usr/bin/env bash
# Builds an archive for each OS/ARCH, and their checksums: dist.sh DIR OS/ARCH...
set -euo pipefail

out=$1
shift
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
ln -s jsonnet-controller "$stage/wait_for.sh"
ln -s jsonnet-controller "$stage/bash-operator"

archives=()
for platform in "$@"; do
  archive=jsonnet-controller_${VERSION//\//-}_${platform/\//_}.tar.gz
  hack/build.sh "$platform" "$stage/jsonnet-controller"
  # The variable keeps macOS from adding its ._ files.
  COPYFILE_DISABLE=1 tar -czf "$out/$archive" --owner=0 --group=0 -C "$stage" jsonnet-controller wait_for.sh bash-operator
  archives+=("$archive")
  echo "Wrote $out/$archive"
done

cd "$out"
if command -v sha256sum >/dev/null; then
  sha256sum "${archives[@]}" >checksums.txt
else
  shasum -a 256 "${archives[@]}" >checksums.txt
fi
