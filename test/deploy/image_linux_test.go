package deploy_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// image is an unpacked OCI archive.
type image struct {
	root   string
	Config struct {
		User, WorkingDir string
		Entrypoint, Env  []string
	}
}

// unpack reads what `make image` wrote by the OCI layout alone, with none of the library that wrote it.
func (w *workspace) unpack() *image {
	t := w.t
	layout, result := t.TempDir(), &image{root: t.TempDir()}
	mustRun(t, exec.Command("tar", "-xf", filepath.Join(w.dist, "image.tar"), "-C", layout))
	type descriptor struct{ MediaType, Digest string }
	blob := func(d descriptor) string {
		file := filepath.Join(layout, "blobs", strings.Replace(d.Digest, ":", "/", 1))
		content, err := os.ReadFile(file)
		if testenv.Must(t, err); digestOf(content) != d.Digest || !strings.HasPrefix(d.MediaType, "application/vnd.oci.") {
			t.Fatalf("%+v is no OCI blob with that digest", d)
		}
		return file
	}
	decode := func(file string, into any) {
		content, err := os.ReadFile(file)
		testenv.Must(t, err)
		testenv.Must(t, json.Unmarshal(content, into))
	}
	var index struct{ Manifests []descriptor }
	var manifest struct {
		Config descriptor
		Layers []descriptor
	}
	decode(filepath.Join(layout, "index.json"), &index)
	decode(blob(index.Manifests[0]), &manifest)
	decode(blob(manifest.Config), result)
	for _, layer := range manifest.Layers {
		mustRun(t, exec.Command("tar", "-xpzf", blob(layer), "-C", result.root))
	}
	testenv.Must(t, os.Chmod(result.root, 0o755))
	return result
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

// serveBashImage stands in for a registry, with an image of this machine's bash. It returns the image's name.
func serveBashImage(t *testing.T) string {
	bash, err := exec.LookPath("bash")
	testenv.Must(t, err)
	libraries, err := exec.Command("ldd", bash).Output()
	testenv.Must(t, err)
	root := t.TempDir()
	for _, file := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		mustRun(t, exec.Command("install", "-D", file, filepath.Join(root, file)))
	}
	mustRun(t, exec.Command("install", "-D", bash, filepath.Join(root, "bin", "bash")))
	plain, err := exec.Command("tar", "-c", "-C", root, ".").Output()
	testenv.Must(t, err)
	compress := exec.Command("gzip", "-1")
	compress.Stdin = strings.NewReader(string(plain))
	layer, err := compress.Output()
	testenv.Must(t, err)

	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"Cmd": ["bash"]}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, digestOf(plain))
	const docker = "application/vnd.docker."
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": {"mediaType": %q, "size": %d, "digest": %q}, "layers": [{"mediaType": %q, "size": %d, "digest": %q}]}`,
		docker+"distribution.manifest.v2+json", docker+"container.image.v1+json", len(config), digestOf(config), docker+"image.rootfs.diff.tar.gzip", len(layer), digestOf(layer))
	served := map[string][]byte{"latest": manifest, digestOf(config): config, digestOf(layer): layer}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", docker+"distribution.manifest.v2+json")
		_, _ = w.Write(served[path.Base(r.URL.Path)])
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/bash:latest"
}
