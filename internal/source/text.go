// Package source reads the user's files: their encodings, the snapshot of a template directory, and whether
// any of them has changed since.
package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// MaxInput bounds any one file.
const MaxInput = 64 << 20

// ReadAll reads at most limit bytes, and refuses more.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}

func tooLarge(limit int64) error { return fmt.Errorf("is larger than the limit of %d MiB", limit>>20) }

// Text returns a file as UTF-8 with Unix line ends, however an editor saved it.
func Text(data []byte) ([]byte, error) {
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil {
			return nil, err
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("is not text; save it as UTF-8")
	}
	if !utf8.Valid(data) {
		line := 0
		for text := range bytes.Lines(data) {
			if line++; !utf8.Valid(text) {
				break
			}
		}
		// Which 8-bit code page it is cannot be told, and a guess would change names silently.
		return nil, fmt.Errorf("line %d is neither UTF-8 nor UTF-16; save the file as UTF-8", line)
	}
	return data, nil
}

// SavedLike undoes Text: it gives text the encoding, byte order mark and line ends of the original file.
func SavedLike(original, text []byte) ([]byte, error) {
	wide := wideEncoding(original)
	if wide == nil {
		wide = encoding.Nop
	}
	original, err := wide.NewDecoder().Bytes(original)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(original, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if bytes.HasPrefix(original, []byte("\uFEFF")) {
		text = append([]byte("\uFEFF"), text...)
	}
	return wide.NewEncoder().Bytes(text)
}

// wideEncoding recognises UTF-16 and UTF-32 by a byte order mark, or by the zero half of a first ASCII letter.
func wideEncoding(data []byte) encoding.Encoding {
	has := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case has("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case has("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case has("\xff\xfe") || len(data) >= 2 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case has("\xfe\xff") || len(data) >= 2 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// Hint is the end of a syntax error's message if text shows signs of being pasted from a page, and else empty.
func Hint(text []byte) string {
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return "; remove the ``` lines of the Markdown code block"
	case bytes.ContainsRune(text, '\u00a0'):
		return "; replace the no-break spaces with plain ones"
	case bytes.ContainsAny(text, "“”‘’"):
		return "; replace the curly quotes with straight ones"
	}
	return ""
}

// Nearest returns the candidate that a mistyped word most resembles.
func Nearest(word string, candidates []string) string {
	word = word[:min(len(word), 100)]
	best, least := "", 0
	for _, candidate := range candidates {
		if distance := levenshtein.ComputeDistance(word, candidate); best == "" || distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
