#!/usr/bin/env bash
# Prints a directory that holds etcd, kube-apiserver and kubectl, installing them on first use.
set -euo pipefail

version=1.34.3
cache=${XDG_CACHE_HOME:-$HOME/.cache}/jsonnet-controller

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  for program in etcd kube-apiserver; do
    if [[ ! -x $KUBEBUILDER_ASSETS/$program ]]; then
      echo "KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS has no $program; unset it to have one installed" >&2
      exit 1
    fi
  done
  echo "$KUBEBUILDER_ASSETS"
  exit
fi

# conda-forge comes first because it also brings kube-controller-manager, the garbage collector.
prefix=$cache/kubernetes-$version
if [[ ! -x $prefix/bin/kube-apiserver || ! -x $prefix/bin/etcd ]] && command -v micromamba >/dev/null; then
  echo "Installing Kubernetes $version into $prefix" >&2
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
    "kubernetes-server=$version" "kubernetes-client=$version" etcd >&2 ||
    echo "micromamba could not install it; trying setup-envtest" >&2
fi
if [[ -x $prefix/bin/kube-apiserver && -x $prefix/bin/etcd ]]; then
  echo "$prefix/bin"
  exit
fi

go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 use "${version%.*}.x" --bin-dir "$cache/envtest" -p path
