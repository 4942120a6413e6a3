package main

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	programPath   = "usr/local/bin/jsonnet-controller"
	templatesPath = "etc/jsonnet-controller"
)

// entry is a file with the content of source, a symlink to link, or else a directory. All belong to root and have
// no time, so the same inputs give the same digest.
type entry struct {
	name, source, link string
	mode               int64
}

func programEntries(binary string) []entry {
	return []entry{
		{name: "etc", mode: 0o755},
		{name: templatesPath, mode: 0o755},
		{name: "tmp", mode: 0o1777},
		{name: "usr", mode: 0o755},
		{name: "usr/local", mode: 0o755},
		{name: "usr/local/bin", mode: 0o755},
		{name: programPath, source: binary, mode: 0o755},
		{name: "usr/local/bin/wait_for.sh", link: path.Base(programPath), mode: 0o777},
		{name: "usr/local/bin/bash-operator", link: path.Base(programPath), mode: 0o777},
	}
}

// templateEntries makes everything readable, since the manager does not run as the files' owner.
func templateEntries(dir string) (entries []entry, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		e := entry{name: path.Join(templatesPath, name), mode: 0o755}
		if !d.IsDir() {
			if e.source = filepath.Join(dir, name); info.Mode()&0o111 == 0 {
				e.mode = 0o644
			}
		}
		entries = append(entries, e)
		return nil
	})
	return entries, err
}

func addLayer(image v1.Image, entries []entry) (v1.Image, error) {
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, e := range entries {
		if err := e.write(w); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(buffer.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func (e entry) write(w *tar.Writer) error {
	switch {
	case e.link != "":
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: e.name, Linkname: e.link, Mode: e.mode})
	case e.source == "":
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: e.name + "/", Mode: e.mode})
	}
	content, err := os.ReadFile(e.source)
	if err != nil {
		return err
	}
	if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: e.name, Mode: e.mode, Size: int64(len(content))}); err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}
