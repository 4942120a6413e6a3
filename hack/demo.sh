#!/usr/bin/env bash
# The walk behind `make demo`. hack/dev runs it, against a cluster of its own.
set -euo pipefail

if [[ ${KUBECONFIG:-} != */devcluster-*/kubeconfig ]]; then
  echo "run this with 'make demo', which starts a throwaway cluster for it" >&2
  exit 1
fi

step() { printf '\n== %s\n' "$*"; }
run() {
  echo "\$ $*"
  "$@"
}
# until_ok repeats a check for up to a minute.
until_ok() {
  for _ in $(seq 300); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.2
  done
  echo "gave up waiting for: $*" >&2
  return 1
}
is() { [[ $(kubectl get "$1" -o "jsonpath=$2") == "$3" ]]; }
ready() { until_ok is webapp/hello '{.status.observedGeneration} {.status.conditions[?(@.type=="Ready")].status}' "$1 True"; }
children() {
  kubectl get deployments,services,ingresses,horizontalpodautoscalers,jobs -l jsonnet-controller.io/owner \
    -o 'custom-columns=KIND:kind,NAME:metadata.name,IMAGE:spec.template.spec.containers[0].image,UID:metadata.uid'
}
image='{.spec.template.spec.containers[0].image}'

until_ok kubectl get webapps

step "Create a WebApp. Its migration runs first, then the rest."
cat examples/webapp/sample.yaml
run kubectl apply -f examples/webapp/sample.yaml
ready 1
run kubectl get webapps
run jsonnet-controller tree webapp/hello
children

step "Edit it: a new image and no host. A new migration runs, the Deployment changes in place, the Ingress is pruned."
run kubectl patch webapp hello --type=merge -p '{"spec":{"image":"nginx:1.29","host":null}}'
ready 2
run jsonnet-controller tree webapp/hello
children

step "Drift: someone changes the Deployment's image and deletes the Service. Both are put back."
run kubectl set image deployment/hello app=busybox
run kubectl delete service hello
until_ok is deployment/hello "$image" nginx:1.29
until_ok kubectl get service hello
ready 2
children
run kubectl get events --field-selector involvedObject.kind=WebApp -o custom-columns=REASON:reason,MESSAGE:message

step "Delete it. The finalizer holds it until its children are gone."
run kubectl delete webapp hello
left=$(kubectl get deployments,services,ingresses,horizontalpodautoscalers,jobs -l jsonnet-controller.io/owner -o name)
echo "Children left: ${left:-none}"
[[ -z $left ]]

step "Done. The template is examples/webapp/manifest.jsonnet, and 'make dev' keeps a cluster up for you to try it."
