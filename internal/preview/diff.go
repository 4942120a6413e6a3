package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jsonnet-controller/jsonnet-controller/internal/apply"
	"github.com/jsonnet-controller/jsonnet-controller/internal/cluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/parents"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
)

// Verb is what would be done to an object.
type Verb string

// The verbs, which are also the words of the output.
const (
	Create   Verb = "create"
	Change   Verb = "change"
	Recreate Verb = "recreate"
	Prune    Verb = "prune"
	Adopt    Verb = "adopt"
	Release  Verb = "release"
)

// Difference is one object that would not stay as it is.
type Difference struct {
	Ref  object.Ref
	Verb Verb
	// Before and After are fit to show: masked, and without marks. They are nil where there is no object.
	Before, After map[string]any
	// Remark qualifies the verb.
	Remark string
}

// Diff is what the manager would do for one parent, once every wave has had its turn.
type Diff struct {
	Differences []Difference
	// Notes say what was left out, and why.
	Notes  []string
	Errors []error
}

// Diff asks the API server to try each child.
func (v *Previewer) Diff(ctx context.Context, parent Parent) (d Diff) {
	switch templates, stranded := parent.Watch.Templates, parent.Watch.Stranded(parent.Live); {
	case parent.Live.Deleting():
		return Diff{Notes: []string{"is being deleted, so nothing is applied"}}
	case parents.Suspended(parent.Live):
		return Diff{Notes: []string{"is suspended, so nothing is applied or pruned"}}
	case stranded != nil:
		return Diff{Errors: []error{stranded}}
	case templates.Manifest == "":
		return Diff{Notes: []string{"has only a hook, which is not run here"}}
	case templates.Hook != "":
		d.Notes = append(d.Notes, "is rendered as it is now, since its hook is not run here")
	}
	p, err := v.begin(parent, apply.DryRun)
	if err == nil {
		err = p.diff(ctx, &d)
	}
	if err != nil {
		d.Errors = append(d.Errors, err)
	}
	return d
}

func (p *pass) diff(ctx context.Context, d *Diff) error {
	f, err := p.follow(ctx)
	if err != nil {
		return err
	}
	// Masking comes last, when every Secret has been seen.
	defer p.present(ctx, d)
	for _, o := range f.applied {
		if f.pruned[o.Ref].Action != plan.Deleted {
			p.addApplied(ctx, d, o, f.applied)
			continue
		}
		delete(f.pruned, o.Ref)
		d.Differences = append(d.Differences, Difference{Ref: o.Ref, Verb: Recreate, Before: content(o.Before), After: content(o.After),
			Remark: "a pass on the way does not render it, so it is deleted first"})
	}
	if p.watch.WritesStatus() {
		if _, err := p.renderer(ctx).Status(ctx); err != nil {
			return err
		}
	}
	for _, message := range f.manifest.Pending {
		d.Notes = append(d.Notes, "is pending, so more may follow and nothing is pruned yet: "+message)
	}
	if f.restless {
		d.Notes = append(d.Notes, fmt.Sprintf("still changes after %d passes; look for a child that is rendered from its own child()", mostPasses))
	}
	complete := len(f.manifest.Pending) == 0 && len(d.Errors) == 0
	for _, o := range f.removals() {
		p.addRemoved(d, o)
	}
	if !complete {
		return nil
	}
	return p.addEvent(ctx, d, f.manifest, f.applied)
}

func (p *pass) fail(d *Diff, o apply.Outcome) {
	d.Errors = append(d.Errors, fmt.Errorf("%s: %s", o.Ref, p.secrets.Redact(o.Err.Error())))
}

func content(live *object.Live) map[string]any {
	if live == nil {
		return nil
	}
	return live.Unstructured().Object
}

func (p *pass) addApplied(ctx context.Context, d *Diff, o apply.Outcome, siblings []apply.Outcome) {
	change := Difference{Ref: o.Ref, Verb: Change, Before: content(o.Before), After: content(o.After)}
	switch needed := p.prerequisite(o, siblings); {
	case needed != "":
		change.After, change.Remark = rendered(o), "as rendered: the server cannot check it before "+needed+" is applied"
	case o.Err != nil:
		p.fail(d, o)
		return
	case o.Action == plan.Unchanged || o.Action == plan.Remembered:
		return
	case o.Action == plan.Terminating:
		change.Before, change.After, change.Remark = nil, rendered(o), "once the old one is gone"
	case o.Action == plan.Recreated:
		change.Verb, change.After, change.Remark = Recreate, p.replacement(ctx, o), "an immutable field changed, so it is deleted first"
	case o.Action == plan.Adopted:
		change.Verb = Adopt
	case o.Before != nil && o.Before.Annotations[object.Digest] == "":
		var applied map[string]any
		if taken, _ := p.applier.Cache.Watch(ctx, o.Ref); taken != nil && kjson.Unmarshal([]byte(taken.Annotations[object.LastApplied]), &applied) == nil {
			withoutStale(change.After, applied, rendered(o))
		}
	}
	if change.Before == nil {
		change.Verb = Create
	}
	d.Differences = append(d.Differences, change)
}

// rendered returns a copy of what would be sent.
func rendered(o apply.Outcome) map[string]any {
	return (&unstructured.Unstructured{Object: o.Child.Body(o.Before)}).DeepCopy().Object
}

// prerequisite names what the manager would have applied first, if the dry run only failed for lack of it.
func (p *pass) prerequisite(o apply.Outcome, siblings []apply.Outcome) string {
	defines := func(crd map[string]any) bool {
		return slices.ContainsFunc(kinds.FromCRD(crd), func(r kinds.Resource) bool {
			return r.GroupKind() == o.Ref.GroupKind() && r.APIVersion() == o.Child.Content["apiVersion"]
		})
	}
	if o.Child.Defined || errors.Is(o.Err, kinds.ErrNotServed) && slices.ContainsFunc(p.Project.CRDs, defines) {
		return "its CRD"
	}
	if o.Err == nil || o.Action == plan.Conflict {
		return ""
	}
	for _, s := range siblings {
		switch {
		case s.Ref == o.Ref || s.Child.Wave > o.Child.Wave:
		case s.Action == plan.Configured && s.Ref.IsCRD() && defines(s.Child.Content) && !apierrors.IsForbidden(o.Err):
			return "its CRD"
		case s.Action == plan.Created && (s.Ref.Namespace == "" || s.Ref.Namespace == o.Ref.Namespace) && reportsMissing(o.Err, s.Child):
			return s.Ref.String()
		}
	}
	return ""
}

// reportsMissing recognises admission's `namespaces "shop" not found` and `serviceaccount "web" not found`.
func reportsMissing(err error, c *plan.Child) bool {
	return slices.ContainsFunc([]string{c.Resource.Plural, c.Resource.Singular, c.Resource.String()}, func(resource string) bool {
		return strings.Contains(err.Error(), fmt.Sprintf("%s %q not found", resource, c.Ref.Name))
	})
}

// replacement tries a recreated child under a free name. Without the server's defaults, each of them would look
// like a change.
func (p *pass) replacement(ctx context.Context, o apply.Outcome) map[string]any {
	trial := &unstructured.Unstructured{Object: rendered(o)}
	alias := "x" + object.Hash(string(o.Before.UID))[:12]
	trial.SetName(alias)
	write := cluster.Write{Manager: p.applier.Policy.Owner.FieldManager(), DryRun: true}
	created, err := p.Client.Create(ctx, o.Child.Resource, o.Ref.Namespace, trial.Object, write)
	if err != nil {
		return rendered(o)
	}
	data, _ := json.Marshal(content(created))
	name, _ := json.Marshal(o.Ref.Name)
	// A Job's selector repeats its UID, which would be another at every try.
	restored := strings.NewReplacer(`"`+alias+`"`, string(name), string(created.UID), string(o.Before.UID)).Replace(string(data))
	var result map[string]any
	if kjson.Unmarshal([]byte(restored), &result) != nil {
		return rendered(o)
	}
	return result
}

func (p *pass) addRemoved(d *Diff, o apply.Outcome) {
	switch {
	case o.Err != nil:
		p.fail(d, o)
	case o.Action == plan.Deleted || o.Action == plan.Held:
		d.Differences = append(d.Differences, Difference{Ref: o.Ref, Verb: Prune, Before: content(o.Before)})
	case o.Action == plan.Released:
		d.Differences = append(d.Differences, Difference{Ref: o.Ref, Verb: Release, Remark: "it stays, and is no longer managed"})
	case o.Action == plan.Retained:
		d.Notes = append(d.Notes, "keeps "+o.Ref.String()+": "+retained)
	}
}

const retained = "no longer rendered, but it holds data, so it stays until the parent is deleted"

// present makes the differences fit to show, and drops those that were only in the marks.
func (p *pass) present(ctx context.Context, d *Diff) {
	uid := p.parent.UID
	d.Differences = slices.DeleteFunc(d.Differences, func(c Difference) bool {
		hideMarks(c.Before, uid)
		hideMarks(c.After, uid)
		return c.Verb == Change && reflect.DeepEqual(c.Before, c.After)
	})
	if len(d.Differences) > 0 {
		p.learnReadable(ctx)
	}
	for _, c := range d.Differences {
		mask(c, &p.secrets)
	}
}
