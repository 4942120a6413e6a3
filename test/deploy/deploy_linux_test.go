package deploy_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// The tests in this file are not parallel, since they share the namespace and the names of config/default.

const (
	installedKinds = "deployments,pdb,services,configmaps,serviceaccounts,leases,roles,rolebindings,clusterroles,clusterrolebindings"
	installed      = installedKinds + " --all-namespaces -l app.kubernetes.io/name=jsonnet-controller"
)

func TestDeployEditAndUndeploy(t *testing.T) {
	env.NeedControllers(t)
	w, namespace := newWorkspace(t), env.Namespace(t)
	fakeWorkloads(t, namespace)
	own := filepath.Join(w.dir, "project")
	testenv.Must(t, os.CopyFS(filepath.Join(own, "examples", "webapp"), os.DirFS(filepath.Join(env.Root, "examples", "webapp"))))
	watches, err := os.ReadFile(filepath.Join(env.Root, "watches.json"))
	testenv.Must(t, err)
	w.use(map[string]string{"watches.json": string(watches)})

	w.build("make build && " + w.documented("deploying.md", "make image IMG"))
	image := w.unpack()
	refused(t, testenv.Start(t, image.command(t, nil, "wait_for.sh", "pod")), "needs a name")
	// Neither the namespace nor anything in it has to exist.
	w.run("make undeploy")
	refused(t, w.start("make deploy"), "say which image to run")
	deploy := w.start(w.documented("deploying.md", "make deploy IMG"))
	if succeed(t, deploy); deploy.Stderr() != "" {
		t.Errorf("deploying warns: %s", deploy.Stderr())
	}
	await(t, system, "namespace/"+system, `{.metadata.labels.pod-security\.kubernetes\.io/enforce}`, "restricted")
	leader := startPod(t, image, "jsonnet-controller")
	leader.WaitFor("Watching")
	standby := startPod(t, image, "jsonnet-controller")
	kubectl(t, namespace, "apply --kustomize "+filepath.Join(w.config, "samples"))
	await(t, namespace, "webapp/sample", readyReason, "Applied")
	children := field(t, namespace, "deployments,services"+owned, uids)

	metrics := "https://" + leader.metrics + "/metrics"
	kubectl(t, system, "create namespace monitoring")
	kubectl(t, "monitoring", "create serviceaccount prometheus")
	token := strings.TrimSpace(kubectl(t, "monitoring", "create token prometheus"))
	awaitAnswer(t, metrics, "", http.StatusUnauthorized)
	awaitAnswer(t, metrics, "mistyped", http.StatusUnauthorized)
	awaitAnswer(t, metrics, token, http.StatusForbidden, "nonResourceURLs")
	w.run(w.documented("metrics.md", "clusterrolebinding"))
	awaitAnswer(t, metrics, token, http.StatusOK, `jsonnet_controller_parents{reason="Applied"`, "controller_runtime_reconcile_total")

	manifest, err := os.ReadFile(filepath.Join(own, "examples", "webapp", "manifest.jsonnet"))
	testenv.Must(t, err)
	w.use(map[string]string{"examples/webapp/manifest.jsonnet": string(manifest) + "+ { service+: { metadata+: { labels+: { edited: 'yes' } } } }"})
	refused(t, w.start("make check-manifests"), "is stale")
	w.run("make deploy check-manifests")
	await(t, system, "deployment/jsonnet-controller", "{.metadata.generation} {.spec.replicas}", "1 2")
	leader.syncVolumes()
	await(t, namespace, "service/sample", "{.metadata.labels.edited}", "yes")

	// A watch that is no longer in the file must be released too.
	w.use(map[string]string{"watches.json": `[{"resource": "gadgets.example.com", "directory": "examples/webapp"}]`})
	undeploy := w.start(w.documented("deploying.md", "make undeploy"))
	leader.awaitDeletion()
	standby.terminate()
	// A manager works until it has stopped, and marks this parent after undeploy began.
	apply(t, namespace, `{"apiVersion": "example.com/v1", "kind": "WebApp", "metadata": {"name": "late"}, "spec": {"image": "nginx"}}`)
	await(t, namespace, "webapp/late", readyReason, "Applied")
	leader.terminate()
	succeed(t, undeploy)

	await(t, system, installed, names, "")
	await(t, system, "namespace/"+system, "{.status.phase}", "Active")
	await(t, namespace, "webapps", names+"{.items[*].metadata.finalizers}{.items[*].metadata.deletionTimestamp}", "late sample")
	await(t, namespace, "deployment/sample service/sample", uids+"{.items[*].metadata.ownerReferences}", children)
	w.run("make undeploy")
	kubectl(t, namespace, "delete webapps --all --timeout=90s")
}

func TestHooksAndShardsFromAConfigMapAndFromTheImage(t *testing.T) {
	env.NeedControllers(t)
	w, namespace := newWorkspace(t), env.Namespace(t)
	files := notes(namespace)
	files["note/hook"] = "#!/bin/bash\nsource helpers/say.sh\n"
	files["note/helpers/say.sh"] = `[[ -s $2 && ! -w /etc ]] && echo "hook ran as $UID"`
	files["note/manifest.jsonnet"] += " + { data+: { bytes: std.toString(importbin 'deep/odd name_.bin') } }"
	files["lib/deep/odd name_.bin"] = "\xff\x00\r\n"
	// More than kubectl's client-side apply could take.
	files["note/helpers/large.txt"] = strings.Repeat("0123456789\n", 30_000)
	w.use(files)
	w.variables = append(w.variables, "BASE="+serveBashImage(t), "VARIANT=bash")
	w.build("make build && " + w.documented("deploying.md", "make image TEMPLATES=image"))
	image := w.unpack()

	w.run("make deploy IMG=registry.example.com/jsonnet-controller:v1")
	whole := startPod(t, image, "jsonnet-controller")
	writeNote(t, namespace, "a", "", "one")
	whole.WaitFor("hook ran as 65532")
	await(t, namespace, "configmap/a-copy", "{.data.bytes}", "[255, 0, 13, 10]")
	child := field(t, namespace, "configmap/a-copy", "{.metadata.uid}")

	w.variables = append(w.variables, "TEMPLATES=image")
	sharding := w.start(w.documented("scaling.md", "OVERLAY="))
	whole.awaitDeletion()
	if deployments := field(t, system, "deployments", names); deployments != "jsonnet-controller" {
		t.Errorf("while the manager of all parents runs, there are %q", deployments)
	}
	whole.terminate()
	succeed(t, sharding)
	await(t, system, "deployments,pdb,configmaps -l app.kubernetes.io/name", names, "jsonnet-controller-a jsonnet-controller-b jsonnet-controller-a jsonnet-controller-b")
	a, b := startPod(t, image, "jsonnet-controller-a"), startPod(t, image, "jsonnet-controller-b")
	writeNote(t, namespace, "a", "", "two")
	a.WaitFor("hook ran as 65532")
	awaitCopy(t, namespace, "a", "two")
	writeNote(t, namespace, "a", "b", "three")
	b.WaitFor("hook ran as 65532")
	awaitCopy(t, namespace, "a", "three")

	// Without OVERLAY, it still finds the shards. It goes no further than a parent that it cannot release.
	kubectl(t, namespace, `create configmap newer`)
	kubectl(t, namespace, `annotate configmap newer inventory.jsonnet-controller.io/note={"v":99}`)
	undeploy := w.start("make undeploy")
	a.terminate()
	b.terminate()
	refused(t, undeploy, "run 'make undeploy' again")
	await(t, system, "configmaps,serviceaccounts", names, "jsonnet-controller-watches jsonnet-controller")
	kubectl(t, namespace, "delete configmap newer")
	w.run("make undeploy")
	await(t, system, installed, names, "")
	await(t, namespace, "configmap/a configmap/a-copy", "{.items[1].metadata.uid}{.items[*].metadata.finalizers}", child)

	// Outside the image, the hook's check of its sandbox would fail.
	w.use(map[string]string{"note/helpers/say.sh": "true"})
	again := startManager(t, filepath.Join(w.dir, "project", "watches.json"))
	await(t, namespace, "configmap/a-copy", "{.metadata.uid} {.metadata.ownerReferences[*].name}", child+" a")
	kubectl(t, namespace, "delete configmap a --timeout=90s")
	if strings.Contains(again.Stderr(), "Created a handler's object") {
		t.Error("taking the children back ran a handler")
	}
}
