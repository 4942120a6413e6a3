package preview

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// hideMarks leaves what a template can decide. The digest and kubectl's annotation would also give a Secret away.
func hideMarks(content map[string]any, parent types.UID) {
	meta, _ := content["metadata"].(map[string]any)
	if meta == nil {
		return
	}
	delete(content, "status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		delete(meta, key)
	}
	for _, field := range []string{"labels", "annotations"} {
		values, _ := meta[field].(map[string]any)
		maps.DeleteFunc(values, func(key string, _ any) bool { return isBookkeeping(key) })
		if len(values) == 0 {
			delete(meta, field)
		}
	}
	u := unstructured.Unstructured{Object: content}
	others := slices.DeleteFunc(u.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == parent })
	if u.SetOwnerReferences(others); len(others) == 0 {
		delete(meta, "ownerReferences")
	}
}

func isBookkeeping(key string) bool {
	switch key {
	case object.OwnerLabel, object.ShardLabel, object.Digest, object.Parent, object.Referenced, object.LastApplied, object.ShellManifest:
		return true
	}
	return strings.HasPrefix(key, object.InventoryPrefix)
}

// learnReadable covers a value that an earlier template copied from a Secret which this one no longer reads.
func (p *pass) learnReadable(ctx context.Context) {
	secrets, err := p.Client.Kind(ctx, schema.GroupKind{Kind: "Secret"}, "v1")
	if err != nil || !secrets.In(p.watch.Reads) {
		return
	}
	for _, namespace := range append([]string{plan.HomeOf(p.parent.Ref())}, p.watch.ReadNamespaces...) {
		if namespace == "" || namespace == "*" {
			continue
		}
		// A user who may get Secrets and not list them still has those of this render masked.
		found, _ := p.Find(ctx, lookup.Request{Selection: cluster.Selection{Resource: secrets, Namespace: namespace}})
		for _, secret := range found {
			p.secrets.LearnLive(secret)
		}
	}
}

const masked = "***"

// mask removes Secret values from both sides, and keeps visible which of them differ.
func mask(d Difference, secrets *object.Redactor) {
	for _, key := range keys(d.Before, d.After) {
		redact := secrets.Redact
		switch {
		case key == "apiVersion" || key == "kind":
			continue
		case d.Ref.IsSecret() && (key == "data" || key == "stringData"):
			redact = func(string) string { return masked }
		}
		maskField(d.Before, d.After, key, redact)
	}
}

func keys(a, b map[string]any) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

func maskField(before, after map[string]any, key string, redact func(string) string) {
	was, is := maskPair(before[key], after[key], redact)
	if was != nil {
		before[key] = was
	}
	if is != nil {
		after[key] = is
	}
}

// maskPair walks both sides in step. Where their types differ, each case sees nothing on the other side.
func maskPair(before, after any, redact func(string) string) (any, any) {
	oldFields, _ := before.(map[string]any)
	newFields, _ := after.(map[string]any)
	for _, key := range keys(oldFields, newFields) {
		maskField(oldFields, newFields, key, redact)
	}
	oldItems, _ := before.([]any)
	newItems, _ := after.([]any)
	maskItems(oldItems, newItems, redact)

	oldText, hadText := before.(string)
	newText, hasText := after.(string)
	was, is := redact(oldText), redact(newText)
	if hadText && hasText && oldText != newText {
		// A Secret that has changed since leaves its old value in the copy, where nothing can recognise it.
		if is != newText && strings.Count(was, masked) < strings.Count(is, masked) {
			was = masked
		}
		if was == is || was == masked {
			was, is = was+" (before)", is+" (after)"
		}
	}
	if hadText {
		before = was
	}
	if hasText {
		after = is
	}
	return before, after
}

// maskItems pairs items by name where they have one, so that a new environment variable does not shift the rest.
func maskItems(before, after []any, redact func(string) string) {
	name := func(item any) string {
		fields, _ := item.(map[string]any)
		text, _ := fields["name"].(string)
		return text
	}
	paired := make([]bool, len(after))
	for i, item := range before {
		j := i
		if own := name(item); own != "" {
			j = slices.IndexFunc(after, func(other any) bool { return name(other) == own })
		}
		if j < 0 || j >= len(after) || paired[j] {
			before[i], _ = maskPair(item, nil, redact)
			continue
		}
		before[i], after[j] = maskPair(item, after[j], redact)
		paired[j] = true
	}
	for j, item := range after {
		if !paired[j] {
			_, after[j] = maskPair(nil, item, redact)
		}
	}
}
