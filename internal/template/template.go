// Package template renders the files of a directory for one parent, and checks what they yield.
package template

import (
	"context"
	"errors"
	"fmt"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/jsonnet-controller/jsonnet-controller/internal/engine"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/plan"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
	"github.com/jsonnet-controller/jsonnet-controller/internal/status"
)

// Runner evaluates one file. *engine.Pool is one.
type Runner interface {
	Run(ctx context.Context, job engine.Job) (engine.Result, error)
}

// Lookups answers a render's questions, and teaches the Redactor the Secrets that it hands out.
type Lookups interface {
	For(secrets ...*object.Redactor) engine.Lookups
}

// Renderer renders one directory for one parent. Its errors and messages hold no Secret value that it has seen.
type Renderer struct {
	Runner    Runner
	Directory *source.Directory
	Parent    *object.Live
	Scope     plan.Scope
	Lookups   Lookups
	Secrets   *object.Redactor
	// Trace receives what std.trace printed, and may be nil.
	Trace func(string)
}

func (r Renderer) run(ctx context.Context, file string, value bool, also ...*object.Redactor) (engine.Result, error) {
	r.Secrets.LearnLive(r.Parent)
	result, err := r.Runner.Run(ctx, engine.Job{
		Program: r.Directory.Program, File: file, Parent: r.Parent.TemplateJSON(), Value: value,
		Lookups: r.Lookups.For(append(also, r.Secrets)...),
	})
	if failed, ok := errors.AsType[*engine.Error](err); ok {
		failed.Message, result.Trace = r.Secrets.Redact(failed.Message), failed.Trace
	}
	return result, err
}

func (r Renderer) objects(ctx context.Context, file string, check func(string, engine.Result) (plan.Manifest, error)) (plan.Manifest, error) {
	var m plan.Manifest
	result, err := r.run(ctx, file, false)
	if err == nil {
		m, err = check(file, result)
	}
	for _, c := range m.Children {
		if c.Ref.IsSecret() {
			r.Secrets.Learn(c.Content)
		}
	}
	for i, message := range m.Pending {
		m.Pending[i] = r.Secrets.Redact(message)
	}
	if fault, ok := errors.AsType[*plan.Fault](err); ok {
		fault.Err = errors.New(r.Secrets.Redact(fault.Err.Error()))
	}
	r.trace(result)
	return m, err
}

func (r Renderer) trace(result engine.Result) {
	if r.Trace != nil && result.Trace != "" {
		r.Trace(r.Secrets.Redact(strings.TrimSpace(result.Trace)))
	}
}

// Manifest renders the children. The directory must have a manifest.
func (r Renderer) Manifest(ctx context.Context) (plan.Manifest, error) {
	return r.objects(ctx, r.Directory.Manifest, r.Scope.Children)
}

// Handlers renders all the files of one event, in name order.
func (r Renderer) Handlers(ctx context.Context, event source.Event) (all plan.Manifest, err error) {
	for _, file := range r.Directory.Handlers[event] {
		m, err := r.objects(ctx, file, r.Scope.Handlers)
		if err != nil {
			return all, err
		}
		for _, c := range m.Children {
			if event == source.BeforeDelete && c.GenerateName == "" {
				return all, fmt.Errorf("%s: %s (%s) must use metadata.generateName in place of a name, or one left from an earlier deletion would pass for this one", file, c.Path, c.Ref)
			}
		}
		all.Children, all.Pending = append(all.Children, m.Children...), append(all.Pending, m.Pending...)
	}
	return all, nil
}

// Status renders status.jsonnet. Without one, there are no fields.
func (r Renderer) Status(ctx context.Context) (map[string]any, error) {
	file := r.Directory.Status
	if file == "" {
		return map[string]any{}, nil
	}
	// Only what this file itself read is masked: a Secret child may well hold a host name that is no secret.
	var read object.Redactor
	result, err := r.run(ctx, file, true, &read)
	if r.trace(result); err != nil {
		return nil, err
	}
	var value any
	if err := kjson.Unmarshal(result.Value, &value); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	fields, isObject := redact(value, &read).(map[string]any)
	if value == nil {
		return map[string]any{}, nil
	} else if !isObject {
		return nil, fmt.Errorf("%s: the output must be an object of status fields", file)
	}
	for key := range fields {
		if status.Reserved(key) {
			return nil, fmt.Errorf("%s: the controller writes status.%s itself; use another name", file, key)
		}
		if object.IsMark(key) {
			return nil, fmt.Errorf("%s: pending() only stands in for children; yield null for a field that is not known yet", file)
		}
	}
	return fields, nil
}

// redact also drops null fields, which a status cannot store.
func redact(value any, secrets *object.Redactor) any {
	switch value := value.(type) {
	case string:
		return secrets.Redact(value)
	case []any:
		for i, item := range value {
			value[i] = redact(item, secrets)
		}
	case map[string]any:
		for key, item := range value {
			if value[key] = redact(item, secrets); item == nil {
				delete(value, key)
			}
		}
	}
	return value
}
