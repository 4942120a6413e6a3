package main

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeArchive writes an OCI layout as one tar file. Like `docker save`, it adds the manifest.json that
// `docker load` and `crane push` look for.
func writeArchive(output string, image v1.Image, tag name.Tag) error {
	dir, err := os.MkdirTemp("", "image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	oci, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	// containerd knows Docker Hub only by its short host name.
	fullName := strings.Replace(tag.Name(), name.DefaultRegistry+"/", "docker.io/", 1)
	if err := oci.AppendImage(image, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": tag.TagStr(), "io.containerd.image.name": fullName,
	})); err != nil {
		return err
	}
	manifest, err := dockerManifest(image, fullName)
	if err != nil {
		return err
	}
	if err := oci.WriteFile("manifest.json", manifest, 0o644); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
		return err
	}
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	w := tar.NewWriter(file)
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case d.IsDir():
			return entry{name: name, mode: 0o755}.write(w)
		}
		return entry{name: name, source: filepath.Join(dir, name), mode: 0o644}.write(w)
	})
	return errors.Join(err, w.Close(), file.Close())
}

func dockerManifest(image v1.Image, tag string) ([]byte, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	descriptor := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{tag}}
	for _, layer := range manifest.Layers {
		descriptor.Layers = append(descriptor.Layers, blob(layer))
	}
	return json.Marshal(tarball.Manifest{descriptor})
}
