#!/usr/bin/env bash
# The body of `make deploy` and `make undeploy`, whose variables it reads: deploy.sh up|down
set -euo pipefail

# The only kinds that are ever deleted, and only with the installation's label. Namespaces and CRDs hold users'
# objects, so they are not among them.
namespaced=deployments.apps,poddisruptionbudgets.policy,services,configmaps,serviceaccounts
rbac=rolebindings.rbac.authorization.k8s.io,roles.rbac.authorization.k8s.io,clusterrolebindings.rbac.authorization.k8s.io,clusterroles.rbac.authorization.k8s.io
# A ConfigMap of every watch that was ever deployed. One that has since left watches.json still has finalizers.
record=jsonnet-controller-watches
identity='{{.kind}} {{or .metadata.namespace "-"}} {{.metadata.name}}{{"\n"}}'

fail() {
  echo "Error: $*" >&2
  exit 1
}
kube() { "$KUBECTL" "$@"; }
# each fills in a Go template for every rendered object, without asking the cluster.
each() { kube annotate --local --filename "$work/rendered.yaml" unused=true --output "go-template=$1"; }
manager() { each "{{if eq .kind \"Deployment\"}}{{if eq (index .metadata.labels \"app.kubernetes.io/name\") \"jsonnet-controller\"}}$1{{\"\\n\"}}{{end}}{{end}}" | sort -u; }

# render builds the overlay, with an image if one is given, and changes no file of the user's.
render() {
  ln -sfn "$(cd "$OVERLAY" && pwd)" "$work/overlay"
  ln -sfn "$(cd "$CONFIG/baked" && pwd)" "$work/baked"
  {
    echo 'resources: [overlay]'
    [[ $TEMPLATES != image ]] || echo 'components: [baked]'
    [[ -z $1 ]] || cat <<EOF
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=jsonnet-controller}
    patch: '{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"any"},"spec":{"template":{"spec":{"containers":[{"name":"manager","image":"$1"}]}}}}'
EOF
  } >"$work/kustomization.yaml"
  kube kustomize "$work" >"$work/rendered.yaml"
}

# all_watches prints the recorded watches and the present ones.
all_watches() {
  local name recorded present
  name=$(manager '{{range (index .spec.template.spec.containers 0).env}}{{if eq .name "CONTROLLER_NAME"}}{{.value}}{{end}}{{end}}')
  recorded=$(kube get configmap "$record" --namespace "$namespace" --ignore-not-found --output 'jsonpath={.data.watches}') || return
  present=$(go run ./hack/templates -watches "$WATCHES" -controller-name "$name" list) || return
  printf '%s\n' "$recorded" "$present" | sed '/^$/d' | sort -u
}

installed() {
  kube get "$namespaced" --namespace "$namespace" --selector "$ours" --output "go-template={{range .items}}$identity{{end}}" &&
    kube get "$rbac" --all-namespaces --selector "$ours" --output "go-template={{range .items}}$identity{{end}}"
}

# remove deletes the objects on its input. It returns from a Deployment only once the pods are gone.
remove() {
  local kind where name
  while read -r kind where name; do
    case $kind in
    Deployment) kube delete deployment.apps "$name" --namespace "$where" --ignore-not-found --cascade=foreground --timeout=5m ;;
    *Role*) kube delete "$kind.rbac.authorization.k8s.io" "$name" --namespace "${where#-}" --ignore-not-found ;;
    *) kube delete "$kind" "$name" --namespace "$where" --ignore-not-found ;;
    esac
  done
}

up() {
  local image=$IMG watches
  # An edit of the templates must not need the image to be named again.
  if [[ -z $image && $(manager '{{(index .spec.template.spec.containers 0).image}}') == jsonnet-controller ]]; then
    image=$(kube get deployments.apps --namespace "$namespace" --selector "$ours" --output 'jsonpath={.items[*].spec.template.spec.containers[0].image}')
    image=${image%% *}
    [[ -n $image ]] || fail "say which image to run, as in 'make deploy IMG=registry.example.com/jsonnet-controller:v1'"
  fi
  render "$image"
  watches=$(all_watches)
  each "$identity" | sort >"$work/wanted"
  installed | sort | comm -23 - "$work/wanted" >"$work/stale"

  # Managers with different leases would work on the same parents at once, so those that are replaced stop first.
  sed -n '/^Deployment /p' "$work/stale" | remove
  # Server-side, because kubectl's own annotation would limit the templates to 256 KiB.
  kube apply --server-side --force-conflicts --filename "$work/rendered.yaml"
  kube create configmap "$record" --namespace "$namespace" --from-literal "watches=$watches" --dry-run=client --output yaml |
    kube apply --server-side --force-conflicts --filename -
  sed '/^Deployment /d' "$work/stale" | remove
}

release() {
  local scope=(--namespace "$3") output
  [[ $3 != '*' ]] || scope=(--all-namespaces)
  if output=$("$CLI" release "$1" --name "$2" "${scope[@]}" 2>&1); then
    echo "$output"
  elif [[ $output != *"resource \"$1\" is not served"* ]]; then
    echo "$output" >&2
    fail "the manager is stopped, but not every parent of $1 is released; fix that and run 'make undeploy' again"
  fi
}

down() {
  local watches resource name where kind
  watches=$(all_watches)
  installed >"$work/installed"

  # A manager that still ran would put its finalizers back.
  sed -n '/^Deployment /p' "$work/installed" | remove
  # The pods outlive a Deployment that was deleted by other means.
  kube wait pods --for delete --timeout 5m --namespace "$namespace" --selector app.kubernetes.io/name=jsonnet-controller,app.kubernetes.io/component=manager
  while read -r resource name where; do
    [[ -z $resource ]] || release "$resource" "$name" "$where"
  done <<<"$watches"

  sed '/^Deployment /d' "$work/installed" | remove
  for kind in servicemonitors.monitoring.coreos.com prometheusrules.monitoring.coreos.com; do
    if [[ -n $(kube get customresourcedefinition "$kind" --ignore-not-found --output name) ]]; then
      kube delete "$kind" --namespace "$namespace" --selector "$ours"
    fi
  done
  kube delete leases.coordination.k8s.io --namespace "$namespace" --selector app.kubernetes.io/name=jsonnet-controller
  kube delete configmap "$record" --namespace "$namespace" --ignore-not-found
  echo "Kept: every parent and child, the CRDs, and the namespace $namespace."
}

[[ ${1:-} == up || ${1:-} == down ]] || fail "run this with 'make deploy' or 'make undeploy'"
[[ -f $OVERLAY/kustomization.yaml ]] || fail "OVERLAY=$OVERLAY has no kustomization.yaml"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
render ""
namespace=$(manager '{{.metadata.namespace}}')
[[ $namespace =~ ^[a-z0-9-]+$ ]] || fail "$OVERLAY must build on config/default, and put its managers in one namespace"
ours=jsonnet-controller.io/installation=$(manager '{{index .metadata.labels "jsonnet-controller.io/installation"}}')
"$1"
