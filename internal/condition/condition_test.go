package condition

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The modes are tested against real pods and Jobs in test/shell.

type readerFunc func(Query) ([]*unstructured.Unstructured, error)

func (f readerFunc) List(_ context.Context, q Query) ([]*unstructured.Unstructured, error) {
	return f(q)
}

func TestParse(t *testing.T) {
	for expression, want := range map[string]Query{
		`job migrate`:                   {Resource: Jobs, Namespace: "own", Name: "migrate"},
		`job-we/migrate -nother`:        {Resource: Jobs, Namespace: "other", Name: "migrate"},
		`pod -l app=x -n other`:         {Resource: Pods, Namespace: "other", LabelSelector: "app=x"},
		`Pods -l"a in (b, c)" -A -n x`:  {Resource: Pods, LabelSelector: "a in (b, c)"},
		`svc --field-selector a=b`:      {Resource: Services, Namespace: "own", FieldSelector: "a=b"},
		`v1/Secret db`:                  {Resource: "v1/Secret", Namespace: "own", Name: "db"},
		`apps/v1/Deployment web`:        {Resource: "apps/v1/Deployment", Namespace: "own", Name: "web"},
		`apps/v1/Deployment/web`:        {Resource: "apps/v1/Deployment", Namespace: "own", Name: "web"},
		`clusterrole "it's a:name # x"`: {Resource: "clusterrole", Namespace: "own", Name: "it's a:name # x"},
	} {
		c, err := Parse(expression)
		if err != nil {
			t.Errorf("%s: %v", expression, err)
			continue
		}
		var got Query
		verdict, err := c.Judge(t.Context(), readerFunc(func(q Query) ([]*unstructured.Unstructured, error) {
			got = q
			return nil, nil
		}), "own")
		if err != nil || got != want || verdict.Done || !verdict.Missing || c.Resources()[0] != want.Resource {
			t.Errorf("%s: read %+v, want %+v; verdict %+v, error %v", expression, got, want, verdict, err)
		}
		if again, err := Parse(c.String()); err != nil || !reflect.DeepEqual(again, c) {
			t.Errorf("%s: prints as %s, which parses as %+v, error %v", expression, c, again, err)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for expression, want := range map[string]string{
		``:                       "nothing to wait for",
		`job`:                    "needs a name or a selector",
		`job "open`:              "left open",
		`service-we web`:         "unknown mode",
		`pod app=web`:            "a selector goes after -l",
		`pod -l app in (a)`:      "quote a selector",
		`pod web -A`:             "all namespaces",
		`pod web -n Shop`:        "not a valid namespace",
		`pod -l =`:               "invalid label selector",
		`pod --field-selector a`: "invalid field selector",
		`job a --timeout 5m`:     "the flags are",
		`secret a/b`:             "not a valid name",
	} {
		if _, err := Parse(expression); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", expression, err, want)
		}
	}
}

func TestVerdictNamesTheFailureWhateverTheOrder(t *testing.T) {
	var pods []*unstructured.Unstructured
	for name, phase := range map[string]string{"a": "Pending", "b": "Failed", "c": "Failed", "d": "Succeeded"} {
		pods = append(pods, &unstructured.Unstructured{Object: map[string]any{
			"kind": "Pod", "metadata": map[string]any{"name": name}, "status": map[string]any{"phase": phase},
		}})
	}
	c, _ := Parse("pod -l a=b")
	for range 2 {
		slices.Reverse(pods)
		got, _ := c.Judge(t.Context(), readerFunc(func(Query) ([]*unstructured.Unstructured, error) { return pods, nil }), "own")
		if want := (Verdict{Failed: true, Message: "Pod b has failed (and 2 more)"}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestAFailedReadIsNotAMissingObject(t *testing.T) {
	c, _ := Parse("service web")
	down := errors.New("down")
	verdict, err := c.Judge(t.Context(), readerFunc(func(Query) ([]*unstructured.Unstructured, error) { return nil, down }), "own")
	if !errors.Is(err, down) || verdict != (Verdict{}) {
		t.Errorf("got %+v, error %v", verdict, err)
	}
}
