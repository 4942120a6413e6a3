package preview

import (
	"context"
	"slices"
	"sync"

	"github.com/jsonnet-controller/jsonnet-controller/internal/kinds"
	"github.com/jsonnet-controller/jsonnet-controller/internal/lookup"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// answers lets a thousand parents that look up one thing share one request.
type answers struct {
	mu    sync.Mutex
	asked map[[5]string]func() ([]*object.Live, error)
}

// Resolve implements lookup.Source.
func (v *Previewer) Resolve(ctx context.Context, name string) (kinds.Resource, error) {
	return v.Client.Resolve(ctx, name)
}

// Find implements lookup.Source.
func (v *Previewer) Find(ctx context.Context, r lookup.Request) ([]*object.Live, error) {
	key := [5]string{r.Resource.APIVersion() + "/" + r.Resource.Kind, r.Namespace, r.Name, r.Labels, r.Fields}
	a := &v.answers
	a.mu.Lock()
	if a.asked == nil {
		a.asked = map[[5]string]func() ([]*object.Live, error){}
	}
	if a.asked[key] == nil {
		a.asked[key] = sync.OnceValues(func() ([]*object.Live, error) { return v.read(ctx, r) })
	}
	answer := a.asked[key]
	a.mu.Unlock()
	return answer()
}

func (v *Previewer) read(ctx context.Context, r lookup.Request) ([]*object.Live, error) {
	if r.Name == "" {
		found, _, err := v.Client.List(ctx, r.Selection)
		slices.SortFunc(found, func(a, b *object.Live) int { return object.Compare(a.Ref(), b.Ref()) })
		return found, err
	}
	live, err := v.Client.Get(ctx, r.Resource, r.Namespace, r.Name)
	if live == nil || err != nil {
		return nil, err
	}
	return []*object.Live{live}, nil
}

// Child implements lookup.Source.
func (p *pass) Child(ctx context.Context, r kinds.Resource, ref object.Ref) (live *object.Live, err error) {
	p.asked[ref] = true
	if earlier, changed := p.assumed[ref]; changed {
		live = earlier.live
	} else {
		live, err = p.Client.Get(ctx, r, ref.Namespace, ref.Name)
	}
	if live == nil || err != nil || !p.applier.Policy.Owner.Owns(live) {
		return nil, err
	}
	return live, nil
}
