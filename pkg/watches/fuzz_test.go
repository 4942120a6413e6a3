package watches_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

func FuzzLoad(f *testing.F) {
	f.Add([]byte(`[{"resource": "a.b", "directory": ".", /* note */ "namespaces": ["a"], "interval": "1m", "concurrency": 2,},]`))
	f.Add([]byte("- &w {resource: v1/Secret, directory: ., status: true, selector: 'a in (b)'}\n- *w\n"))
	f.Add([]byte("\xff\xfe[\x00]\x00"))
	path := filepath.Join(f.TempDir(), "watches.json")
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := watches.Load(path, "")
		if err != nil {
			if !strings.HasPrefix(err.Error(), path+":") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		for _, w := range file.Watches {
			if w.Resource == "" || w.Name == "" || !filepath.IsAbs(w.Directory) || w.Timeout <= 0 || w.Concurrency < 1 || w.Interval < 0 {
				t.Fatalf("accepted %+v", w)
			}
		}
	})
}
