// Command image builds the container image as an OCI archive, with no Docker daemon. It makes what the Dockerfile
// does; change the two together.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type options struct {
	binary, templates, base, arch, version, tag, output string
}

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "", "the static Linux binary")
	flag.StringVar(&o.templates, "templates", "", "a directory to bake in as /etc/jsonnet-controller")
	flag.StringVar(&o.base, "base", "scratch", "the image to build on, which is pulled from its registry")
	flag.StringVar(&o.arch, "arch", "amd64", "the binary's architecture")
	flag.StringVar(&o.version, "version", "devel", "the version, for the image's label")
	flag.StringVar(&o.tag, "tag", "jsonnet-controller:latest", "the image's name")
	flag.StringVar(&o.output, "o", "image.tar", "the archive to write")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	tag, err := name.NewTag(o.tag)
	if err != nil {
		return fmt.Errorf("IMG must be NAME:TAG: %w", err)
	}
	if o.binary == "" {
		return errors.New("pass -binary, or run `make image`")
	}
	image, err := baseImage(o)
	if err != nil {
		return err
	}
	if image, err = addLayer(image, programEntries(o.binary)); err != nil {
		return err
	}
	if o.templates != "" {
		entries, err := templateEntries(o.templates)
		if err != nil {
			return err
		}
		if image, err = addLayer(image, entries); err != nil {
			return err
		}
	}
	if image, err = configure(image, o); err != nil {
		return err
	}
	if err := writeArchive(o.output, image, tag); err != nil {
		return err
	}
	fmt.Printf("Wrote %s (%s, linux/%s)\n", o.output, o.tag, o.arch)
	return nil
}

// baseImage has OCI's media types, whichever the registry used.
func baseImage(o options) (v1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	if o.base == "scratch" {
		return image, nil
	}
	ref, err := name.ParseReference(o.base)
	if err != nil {
		return nil, fmt.Errorf("BASE must name an image: %w", err)
	}
	base, err := remote.Image(ref, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: o.arch}), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return nil, fmt.Errorf("pulling %s: %w; set BASE to an image that this machine can reach", o.base, err)
	}
	config, err := base.ConfigFile()
	if err != nil {
		return nil, err
	}
	if config.Architecture != o.arch {
		return nil, fmt.Errorf("%s is for %s, not %s; set ARCH or BASE to match", o.base, config.Architecture, o.arch)
	}
	layers, err := base.Layers()
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		add := mutate.Addendum{Layer: layer}
		if kind, _ := layer.MediaType(); kind == types.DockerLayer {
			add.MediaType = types.OCILayer
		}
		if image, err = mutate.Append(image, add); err != nil {
			return nil, err
		}
	}
	return mutate.Config(image, config.Config)
}

func configure(image v1.Image, o options) (v1.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	env := file.Config.Env
	if !slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") }) {
		env = append(env, "PATH=/usr/local/bin:/usr/bin:/bin")
	}
	file.OS, file.Architecture = "linux", o.arch
	file.Config = v1.Config{
		// A number, because the kubelet cannot check runAsNonRoot against a name.
		User:       "65532:65532",
		Entrypoint: []string{"/" + programPath},
		WorkingDir: "/" + templatesPath,
		Env:        env,
		Labels:     map[string]string{"org.opencontainers.image.title": "jsonnet-controller", "org.opencontainers.image.version": o.version},
	}
	return mutate.ConfigFile(image, file)
}
