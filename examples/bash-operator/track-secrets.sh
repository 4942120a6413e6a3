#!/usr/bin/env bash
# Keeps a finalizer, and an annotation that lists the keys, on every Secret labelled example.com/track=true.
set -euo pipefail

# read_field FILE TEMPLATE and patch FILE PATCH work on the file alone. yq would do as well.
read_field() { kubectl patch --local -f "$1" -p '{}' -o go-template="$2"; }
patch() { kubectl patch --local -f "$1" -p "$2" -o yaml >"$1.new" && mv "$1.new" "$1"; }

track() {
  set -euo pipefail
  local action=$1 file=$2 requeue=$3 tracked keys
  # Every change calls the function anyway.
  echo 1h >"$requeue"

  tracked=$(read_field "$file" '{{with .metadata.labels}}{{index . "example.com/track"}}{{end}}')
  if [[ $action == Apply && $tracked == true ]]; then
    keys=$(read_field "$file" '{{range $key, $_ := .data}}{{$key}},{{end}}')
    patch "$file" '{"metadata": {"finalizers": ["example.com/track"], "annotations": {"example.com/keys": "'"${keys%,}"'"}}}'
  elif [[ $(read_field "$file" '{{range .metadata.finalizers}} {{.}} {{end}}') == *' example.com/track '* ]]; then
    # Clean-up goes here. If it fails, the finalizer stays and the call is repeated.
    echo "no longer tracking $(read_field "$file" '{{.metadata.name}}')"
    patch "$file" '{"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/track"]}}'
  fi
}

export -f read_field patch track
exec jsonnet-controller operator "$@" v1/Secret track
