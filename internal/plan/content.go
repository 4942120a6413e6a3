package plan

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/jsonnet-controller/jsonnet-controller/internal/object"
)

// prepare folds a Secret's stringData into data. The server never stores stringData, so under server-side apply
// a key that is dropped from it would stay, and drift would be invisible. Values are checked here because the
// server's refusal would quote them.
func (c *Child) prepare() error {
	if c.sent = c.Content; !c.Ref.IsSecret() {
		return nil
	}
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, isMap := c.Content[field].(map[string]any)
		if !isMap && c.Content[field] != nil {
			return fmt.Errorf("has %s that is not an object", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			switch {
			case values[key] == nil:
				continue
			case !isText:
				return fmt.Errorf("has a value for %s[%q] that is not a string; use std.toString", field, key)
			case slices.Contains(c.Generate, key):
				return fmt.Errorf("both sets and generates the key %q; drop one of the two", key)
			case field == "stringData":
				text = base64.StdEncoding.EncodeToString([]byte(text))
			}
			if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return fmt.Errorf("has a value for data[%q] that is not base64; use std.base64, or put it in stringData", key)
			}
			data[key] = text
		}
	}
	c.sent = without(c.Content, "stringData")
	c.sent["data"] = data
	return nil
}

// fixed is the part of the object that the template keeps deciding after creation.
func (c *Child) fixed() map[string]any {
	spec, _ := c.sent["spec"].(map[string]any)
	if !c.scaled || spec == nil {
		return c.sent
	}
	fixed := maps.Clone(c.sent)
	fixed["spec"] = without(spec, "replicas")
	return fixed
}

func without(content map[string]any, key string) map[string]any {
	content = maps.Clone(content)
	delete(content, key)
	return content
}

// edit replaces parent[key] by a copy that may be changed, and returns it.
func edit(parent map[string]any, key string) map[string]any {
	old, _ := parent[key].(map[string]any)
	changed := make(map[string]any, len(old)+3)
	maps.Copy(changed, old)
	parent[key] = changed
	return changed
}

// Body returns a copy of the object to send, whose top level and metadata may be changed. What the template
// leaves to the cluster after creation comes from live, which is nil for a new object.
func (c *Child) Body(live *object.Live) map[string]any {
	body := maps.Clone(c.sent)
	edit(body, "metadata")
	if c.scaled && live != nil {
		// Leaving the field out would reset it, until the autoscaler has written it once.
		if spec, _ := live.Body()["spec"].(map[string]any); spec["replicas"] != nil {
			edit(body, "spec")["replicas"] = spec["replicas"]
		}
	}
	if len(c.Generate) > 0 {
		data, existing := edit(body, "data"), secretData(live)
		for _, key := range c.Generate {
			if data[key] = existing[key]; data[key] == nil {
				data[key] = base64.StdEncoding.EncodeToString(randomWord())
			}
		}
	}
	return body
}

func secretData(live *object.Live) map[string]any {
	if live == nil {
		return nil
	}
	data, _ := live.Body()["data"].(map[string]any)
	return data
}

func (c *Child) lacksGenerated(live *object.Live) bool {
	return slices.ContainsFunc(c.Generate, func(key string) bool { return secretData(live)[key] == nil })
}

func randomWord() []byte {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	word := make([]byte, 32)
	for i := range word {
		// The system's source of randomness does not fail.
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet))))
		word[i] = alphabet[n.Int64()]
	}
	return word
}
