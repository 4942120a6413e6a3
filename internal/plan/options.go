package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/jsonnet-controller/jsonnet-controller/internal/condition"
	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
	"github.com/jsonnet-controller/jsonnet-controller/internal/source"
)

// Options are a child's annotations, parsed.
type Options struct {
	Wave    int
	WaitFor *condition.Condition
	// Keep is prune: "false".
	Keep bool
	// CreateOnly is update: never, and Recreate is update: recreate.
	CreateOnly, Recreate bool
	Adopt                bool
	Generate             []string
}

func (c *Child) readOptions() error {
	c.Recreate = c.Ref.IsJob() || c.Ref.IsPod()
	for _, field := range []string{"labels", "annotations"} {
		values, isMap := c.metadata()[field].(map[string]any)
		if !isMap && c.metadata()[field] != nil {
			return fmt.Errorf("has metadata.%s that are not an object", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			value, isText := values[key].(string)
			switch {
			case values[key] == nil:
				delete(values, key)
			case !isText:
				return fmt.Errorf("has a value for metadata.%s[%q] that is not a string; quote it or use std.toString", field, key)
			case !object.IsMark(key):
			case field == "labels":
				return fmt.Errorf("sets the label %s; that prefix is the controller's, and its options are annotations", key)
			default:
				if err := c.readOption(key, value); err != nil {
					return fmt.Errorf("has the annotation %s: %w", key, err)
				}
			}
		}
	}
	return nil
}

func (c *Child) readOption(key, value string) (err error) {
	oneOf := func(a, b string) error {
		if value != a && value != b {
			return fmt.Errorf("write %q or %q, not %q", a, b, value)
		}
		return nil
	}
	switch key {
	case object.Wave:
		if c.Wave, err = strconv.Atoi(value); err != nil {
			return fmt.Errorf(`write a whole number such as "-1" or "2", not %q`, value)
		}
	case object.WaitFor:
		c.WaitFor = new(condition.Condition)
		*c.WaitFor, err = condition.Parse(value)
	case object.Prune:
		c.Keep, err = value == "false", oneOf("true", "false")
	case object.Adopt:
		c.Adopt, err = value == "true", oneOf("true", "false")
	case object.Update:
		c.CreateOnly, c.Recreate, err = value == "never", value == "recreate", oneOf("never", "recreate")
	case object.Generate:
		err = c.readGenerate(value)
	default:
		known := []string{object.Wave, object.WaitFor, object.Prune, object.Update, object.Adopt, object.Generate}
		err = fmt.Errorf("it is unknown; did you mean %s?", source.Nearest(key, known))
	}
	return err
}

func (c *Child) readGenerate(keys string) error {
	if !c.Ref.IsSecret() {
		return errors.New("it only works on a Secret")
	}
	for key := range strings.SplitSeq(keys, ",") {
		if key = strings.TrimSpace(key); len(validation.IsConfigMapKey(key)) > 0 {
			return fmt.Errorf(`%q is not a Secret key; write a list such as "password,token"`, key)
		}
		c.Generate = append(c.Generate, key)
	}
	return nil
}

// WaveOf reads the wave from a live child, because deleting must not need the template.
func WaveOf(live *object.Live) int {
	wave, _ := strconv.Atoi(live.Annotations[object.Wave])
	return wave
}
