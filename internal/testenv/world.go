package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"
)

// Widget is the kind of the parents that InstallWidgets defines, in the form that World's methods take.
const Widget = "test.example.com/v1/Widget"

// CRD returns a definition whose objects may hold anything.
func CRD(group, kind, scope string, status bool) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind) + "s"
	crd := &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: group, Scope: apiextensionsv1.ResourceScope(scope),
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{Name: "v1", Served: true, Storage: true,
			Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}}}},
	}}
	if crd.Name = plural + "." + group; status {
		crd.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	}
	return crd
}

// InstallCRDs returns once they are served.
func (e *Env) InstallCRDs(crds ...*apiextensionsv1.CustomResourceDefinition) error {
	_, err := envtest.InstallCRDs(e.Config, envtest.CRDInstallOptions{CRDs: crds, MaxTime: patience})
	return err
}

// InstallWidgets defines the namespaced Widget and the cluster-scoped ClusterWidget.
func (e *Env) InstallWidgets() error {
	return e.InstallCRDs(CRD("test.example.com", "Widget", "Namespaced", true), CRD("test.example.com", "ClusterWidget", "Cluster", true))
}

// World is one test's namespace and files, with the real manager running on them behind a proxy. Its methods take
// kinds as "apiVersion/Kind", and names as "name" in its own namespace or "namespace/name".
type World struct {
	*Env
	T       testing.TB
	NS, Dir string
	Proxy   *Proxy
	Manager *Process
	// Program is what Launch starts.
	Program string

	metricsAddress string
}

// World writes the files, with $NS replaced, and starts nothing. Unless the files say otherwise, watches.json has
// one watch of this namespace's Widgets with the given extra keys, and t/manifest.jsonnet yields spec.children.
func (e *Env) World(t testing.TB, keys string, files map[string]string) *World {
	t.Helper()
	w := &World{Env: e, T: t, NS: e.Namespace(t), Dir: t.TempDir(), Proxy: e.Proxy(t), Program: "jsonnet-controller"}
	all := map[string]string{
		"watches.json":       `[{"resource": "widgets.test.example.com", "directory": "t", "namespaces": ["$NS"], "status": true, ` + keys + `}]`,
		"t/manifest.jsonnet": `std.get(std.extVar('spec'), 'children')`,
	}
	maps.Copy(all, files)
	maps.DeleteFunc(all, func(_, content string) bool { return content == "" })
	w.Write(all)
	return w
}

// Write saves files below Dir, with $NS replaced.
func (w *World) Write(files map[string]string) {
	w.T.Helper()
	for name, content := range files {
		WriteFiles(w.T, w.Dir, map[string]string{name: w.expand(content)})
	}
}

func (w *World) expand(text string) string { return strings.ReplaceAll(text, "$NS", w.NS) }

// Launch starts the manager, and does not wait for it.
func (w *World) Launch(args ...string) *World {
	w.T.Helper()
	w.metricsAddress = FreeAddress(w.T)
	w.Manager = Start(w.T, w.Command(w.T, w.Program, slices.Concat([]string{"run", "--watches", filepath.Join(w.Dir, "watches.json"),
		"--kubeconfig", w.Proxy.Kubeconfig, "--metrics-bind-address", w.metricsAddress}, args)...))
	return w
}

// Run starts the manager and waits until it watches something.
func (w *World) Run(args ...string) *World {
	w.T.Helper()
	w.Launch(args...).Manager.WaitFor(`"Watching"`)
	return w
}

// Stop ends the manager, which must exit cleanly.
func (w *World) Stop() {
	w.T.Helper()
	if code := w.Manager.Stop(); code != 0 {
		w.T.Fatalf("the manager exited with %d", code)
	}
}

// Parse reads YAML, with $NS replaced.
func (w *World) Parse(text string) (value map[string]any) {
	w.T.Helper()
	data, err := yaml.YAMLToJSON([]byte(w.expand(text)))
	Must(w.T, errors.Join(err, kjson.Unmarshal(data, &value)))
	return value
}

func (w *World) stub(kind, name string) *unstructured.Unstructured {
	u, at := &unstructured.Unstructured{}, strings.LastIndex(kind, "/")
	u.SetAPIVersion(kind[:at])
	u.SetKind(kind[at+1:])
	namespace, name, qualified := strings.Cut(w.expand(name), "/")
	if !qualified {
		namespace, name = w.NS, namespace
	}
	u.SetNamespace(namespace)
	u.SetName(name)
	return u
}

// Create makes an object from the YAML of its fields.
func (w *World) Create(kind, name, fields string) *unstructured.Unstructured {
	w.T.Helper()
	stub := w.stub(kind, name)
	u := &unstructured.Unstructured{Object: w.Parse(fields)}
	u.SetGroupVersionKind(stub.GroupVersionKind())
	u.SetNamespace(stub.GetNamespace())
	u.SetName(stub.GetName())
	Must(w.T, w.Client.Create(w.T.Context(), u))
	return u
}

// Patch sends YAML as a merge patch.
func (w *World) Patch(kind, name, patch string) {
	w.T.Helper()
	data, _ := json.Marshal(w.Parse(patch))
	Must(w.T, w.Client.Patch(w.T.Context(), w.stub(kind, name), client.RawPatch(types.MergePatchType, data)))
}

// PatchStatus sends YAML as a merge patch of the status.
func (w *World) PatchStatus(kind, name, status string) {
	w.T.Helper()
	data, _ := json.Marshal(map[string]any{"status": w.Parse(status)})
	Must(w.T, w.Client.Status().Patch(w.T.Context(), w.stub(kind, name), client.RawPatch(types.MergePatchType, data)))
}

// Render creates or edits a Widget, so that its spec.children are these YAML objects.
func (w *World) Render(name string, children ...string) {
	w.T.Helper()
	spec := "spec: {children: [" + strings.Join(children, ", ") + "]}"
	if w.Get(Widget, name) == nil {
		w.Create(Widget, name, spec)
	} else {
		w.Patch(Widget, name, spec)
	}
}

// Delete does not wait for finalizers.
func (w *World) Delete(kind, name string, options ...client.DeleteOption) {
	w.T.Helper()
	Must(w.T, w.Client.Delete(w.T.Context(), w.stub(kind, name), append([]client.DeleteOption{client.PropagationPolicy("Background")}, options...)...))
}

// Get returns nil if the object does not exist.
func (w *World) Get(kind, name string) *unstructured.Unstructured {
	w.T.Helper()
	u := w.stub(kind, name)
	err := w.Client.Get(context.Background(), client.ObjectKeyFromObject(u), u)
	if apierrors.IsNotFound(err) {
		return nil
	}
	Must(w.T, err)
	return u
}

// List returns the objects of a kind in the world's namespace.
func (w *World) List(kind string) []unstructured.Unstructured {
	w.T.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(w.stub(kind+"List", "").GroupVersionKind())
	Must(w.T, w.Client.List(w.T.Context(), list, client.InNamespace(w.NS)))
	return list.Items
}

// Field prints the value at a path whose keys are separated by spaces, or "" if there is none.
func Field(u *unstructured.Unstructured, path string) string {
	if u == nil {
		return ""
	}
	value, _, _ := unstructured.NestedFieldNoCopy(u.Object, strings.Fields(path)...)
	if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}
