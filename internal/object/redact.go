package object

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Redactor learns the Secret values that a pass handles, and removes them from text that leaves the process.
// The zero value is ready for use, from several goroutines.
type Redactor struct {
	mu      sync.Mutex
	encoded map[string]struct{}
}

// Learn remembers the values in a Secret's content.
func (r *Redactor) Learn(secret map[string]any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.encoded == nil {
		r.encoded = map[string]struct{}{}
	}
	for _, field := range []string{"data", "stringData"} {
		values, _ := secret[field].(map[string]any)
		for _, value := range values {
			if text, ok := value.(string); ok && field == "data" {
				r.encoded[text] = struct{}{}
			} else if ok {
				r.encoded[base64.StdEncoding.EncodeToString([]byte(text))] = struct{}{}
			}
		}
	}
}

// LearnLive remembers the values of an object if it is a Secret.
func (r *Redactor) LearnLive(live *Live) {
	if live != nil && live.Ref().IsSecret() {
		r.Learn(live.Body())
	}
}

// Redact replaces every known value: plain, base64-encoded or quoted.
func (r *Redactor) Redact(text string) string {
	if text == "" {
		return ""
	}
	for _, value := range r.spellings() {
		if len(value) >= 6 {
			text = strings.ReplaceAll(text, value, mask)
		} else {
			text = replaceWord(text, value)
		}
	}
	return text
}

const mask = "***"

// spellings returns the longest first, so that a value that contains another is replaced whole.
func (r *Redactor) spellings() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for encoded := range r.encoded {
		all = append(all, encoded)
		if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			quoted := strconv.Quote(string(plain))
			escaped, _ := json.Marshal(string(plain))
			all = append(all, string(plain), strings.TrimSpace(string(plain)), quoted[1:len(quoted)-1], string(escaped[1:len(escaped)-1]))
		}
	}
	all = slices.DeleteFunc(all, func(value string) bool { return strings.TrimSpace(value) == "" })
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(all)
}

// replaceWord masks a short value only where it stands alone. Masking "a" inside every word would both ruin the
// message and give the value away.
func replaceWord(text, word string) string {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var out strings.Builder
	for from := 0; ; {
		at := strings.Index(text[from:], word)
		if at < 0 {
			return out.String() + text[from:]
		}
		start, end := from+at, from+at+len(word)
		before, _ := utf8.DecodeLastRuneInString(text[:start])
		after, _ := utf8.DecodeRuneInString(text[end:])
		if inWord(before) || inWord(after) {
			out.WriteString(text[from:end])
		} else {
			out.WriteString(text[from:start] + mask)
		}
		from = end
	}
}
