package deploy_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// requireMainJob runs a binary from a directory that has nothing but a project.
func requireMainJob(t *testing.T, binary string) {
	t.Helper()
	namespace := env.Namespace(t)
	files := notes(namespace)
	files["note/manifest.jsonnet"] = `(import 'kube.libsonnet').ConfigMap(std.extVar('name') + '-copy') { data: std.extVar('object').data }`
	cmd := env.Command(t, binary)
	cmd.Dir = filepath.Dir(project(t, files))
	testenv.Start(t, cmd)
	for _, text := range []string{"one", "two"} {
		writeNote(t, namespace, "a", "", text)
		awaitCopy(t, namespace, "a", text)
	}
	kubectl(t, namespace, "delete configmap a --timeout=90s")
	await(t, namespace, "configmaps"+owned, names, "")
}

func TestTheArchiveRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.build("make dist VERSION=v9.8.7 PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH)
	name := fmt.Sprintf("jsonnet-controller_v9.8.7_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(w.dist, name))
	testenv.Must(t, err)
	checksums, err := os.ReadFile(filepath.Join(w.dist, "checksums.txt"))
	testenv.Must(t, err)
	if want := fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name); string(checksums) != want {
		t.Errorf("checksums.txt is %q, want %q", checksums, want)
	}
	if version := w.run(`cd "$DIST" && tar -xzf ` + name + " && ./jsonnet-controller version"); !strings.HasPrefix(version, "jsonnet-controller v9.8.7 ") {
		t.Errorf("the version is %q", version)
	}
	refused(t, w.start(`"$DIST/wait_for.sh" pod`), "needs a name")
	requireMainJob(t, filepath.Join(w.dist, "jsonnet-controller"))
}

func TestGoInstallInACloneRunsOutsideIt(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(filepath.Join(env.Root, ".git")); err != nil {
		testenv.Skip(t, "needs a git checkout to clone")
	}
	clone, bin := filepath.Join(t.TempDir(), "clone"), t.TempDir()
	mustRun(t, exec.Command("git", "clone", "--quiet", "file://"+env.Root, clone))
	install := exec.Command("go", "install", ".")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	mustRun(t, install)
	testenv.Must(t, os.RemoveAll(clone))
	requireMainJob(t, filepath.Join(bin, "jsonnet-controller"))
}
