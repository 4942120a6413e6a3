package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// test/deploy reads the archive as an OCI layout and runs it. This reads it as `docker load` would.
func TestTheArchiveIsReproducibleAndInDockersFormatToo(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var archives [2][]byte
	for i := range archives {
		dir := t.TempDir()
		o := options{binary: filepath.Join(dir, "binary"), base: "scratch", arch: "arm64", tag: "operators:v1", output: filepath.Join(dir, "image.tar")}
		must(os.WriteFile(o.binary, []byte("content"), 0o600))
		must(run(o))
		image, err := tarball.ImageFromPath(o.output, new(name.MustParseReference("operators:v1").(name.Tag)))
		must(err)
		must(validate.Image(image))
		archives[i], err = os.ReadFile(o.output)
		must(err)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("two builds of one binary differ")
	}
}
