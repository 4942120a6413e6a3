package manager_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestKeyDroppedFromStringDataLeaves(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", secretOf("s", "stringData: {a: one, b: two}"))
	w.AwaitField(secret, "s", "data", "map[a:b25l b:dHdv]")
	w.Render("p", secretOf("s", "stringData: {a: one}"))
	w.AwaitField(secret, "s", "data", "map[a:b25l]")
	w.Patch(secret, "s", `stringData: {a: drift}`)
	w.AwaitField(secret, "s", "data", "map[a:b25l]")
}

func TestSecretValuesAppearNowhere(t *testing.T) {
	const value = `hunter2 "quoted" é`
	w := run(t, `"reads": ["secrets"]`, files{
		"t/onchange/a.jsonnet": marker("changed"),
		"t/status.jsonnet":     `{leak: 'is ' + (import 'controller.libsonnet').get('secrets', 'source').data.k}`,
		"t/manifest.jsonnet": `local read = std.base64Decode((import 'controller.libsonnet').get('secrets', 'source').data.k);
			local own = '` + value + `';
			local secret(fields) = {apiVersion: 'v1', kind: 'Secret', metadata: {name: 's'}} + fields;
			{
				policy: secret({stringData: {k: own}}),
				encoding: secret({data: {k: own}}),
				type: secret({stringData: {k: [own]}}),
				docker: secret({type: 'kubernetes.io/dockerconfigjson', stringData: {'.dockerconfigjson': own}}),
				thrown: error 'the password is ' + read,
				label: {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'c', labels: {k: std.trace(read, read)}}},
				waiting: (import 'controller.libsonnet').pending(read),
			}[std.extVar('spec').case]`,
	})
	w.Create(secret, "source", `stringData: {k: hunter2 looked up}`)
	deny(w, "CREATE", "secrets", "'refused ' + string(object.data.k)", func() error {
		return w.Client.Create(t.Context(), &unstructured.Unstructured{Object: w.Parse(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: $NS}, data: {k: YQ==}}`)}, client.DryRunAll)
	})
	reasons := map[string]string{"policy": "ApplyFailed", "encoding": "RenderFailed", "type": "RenderFailed", "docker": "ApplyFailed", "thrown": "RenderFailed", "label": "ApplyFailed", "waiting": "Pending"}
	for name, reason := range reasons {
		w.Create(widget, name, "spec: {case: "+name+"}")
		w.AwaitReason(name, reason)
	}
	w.AwaitEvent("ApplyFailed", "refused")
	everything := fmt.Sprint(w.List(widget), w.List("v1/Event"), w.Manager.Stderr())
	for _, leak := range []string{"hunter2", base64.StdEncoding.EncodeToString([]byte("hunter"))} {
		if at := strings.Index(everything, leak); at >= 0 {
			t.Fatalf("a value leaked: %s", everything[max(0, at-300):at+50])
		}
	}
}

func TestGeneratedKeysAreFilledOnceAndKept(t *testing.T) {
	w := run(t, "", nil)
	w.Render("p", secretOf("s", "stringData: {user: a}", "generate=password"))
	w.AwaitReason("p", "Applied")
	password := field(w.Get(secret, "s"), "data password")
	plain, _ := base64.StdEncoding.DecodeString(password)
	expect(t, "32 letters and digits", regexp.MustCompile(`^[A-Za-z0-9]{32}$`).Match(plain), true)

	w.Stop()
	w.Render("p", secretOf("s", "stringData: {user: b}", "generate=password, token"))
	w.Run().AwaitReason("p", "Applied")
	expect(t, "password", field(w.Get(secret, "s"), "data password"), password)
	expect(t, "token length", len(field(w.Get(secret, "s"), "data token")), len(password))

	w.Patch(secret, "s", `stringData: {password: rotated}`)
	w.Render("p", secretOf("s", "stringData: {user: c}", "generate=password, token"))
	w.AwaitReason("p", "Applied")
	expect(t, "a password rotated by hand", field(w.Get(secret, "s"), "data password"), "cm90YXRlZA==")
}
