package authoring_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")

// TestTutorial follows docs/tutorial.md block by block. It runs each sh block, applies each diff block, and looks
// for each line of a text block in the last output.
func TestTutorial(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(env.Root, "docs", "tutorial.md"))
	testenv.Must(t, err)
	folder := filepath.Join(t.TempDir(), "my-operator")
	// A second terminal starts with no cluster, so that the reader's own is out of reach until make dev has one.
	terminal := "export KUBECONFIG=" + os.DevNull + "\n"
	dir, output, dev := env.Root, "", false
	for _, block := range codeBlock.FindAllStringSubmatch(strings.ReplaceAll(string(page), "$HOME/my-operator", folder), -1) {
		switch language, text := block[1], block[2]; {
		case language == "diff":
			applyDiff(t, folder, text)
		case language == "text":
			for line := range strings.Lines(text) {
				if !strings.Contains(output, line) {
					t.Fatalf("the tutorial shows %q, but the output was:\n%s", line, output)
				}
			}
		case strings.HasPrefix(text, "make dev"):
			terminal, dev = terminal+makeDev(t, text), true
		default:
			cmd := exec.Command("bash", "-ec", terminal+"exec 2>&1\n"+strings.ReplaceAll(text, " # fails", " && exit 1 || true"))
			cmd.Dir = dir
			p := testenv.Start(t, cmd)
			if p.Wait() != 0 {
				t.FailNow()
			}
			if output = p.Stdout(); strings.Contains(text, "cd ") {
				dir, terminal = folder, terminal+"export PATH="+filepath.Join(env.Root, "bin")+":$PATH\n"
			}
		}
	}
	if !dev {
		t.Error("the tutorial never ran make dev")
	}
}

// makeDev returns the lines that it tells the reader to paste.
func makeDev(t *testing.T, script string) string {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.SysProcAttr = env.Root, &syscall.SysProcAttr{Setpgid: true}
	p := testenv.Start(t, cmd)
	t.Cleanup(func() {
		// Ctrl-C goes to the whole group.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
		p.Wait()
	})
	p.WaitFor("Watching")
	return strings.Join(regexp.MustCompile(`export .*\n`).FindAllString(p.Stdout(), -1), "")
}

func applyDiff(t *testing.T, folder, diff string) {
	var path, old, replacement string
	for line := range strings.Lines(diff) {
		if name, ok := strings.CutPrefix(line, "+++ "); ok {
			path = filepath.Join(folder, strings.TrimSpace(name))
			continue
		}
		if line[0] != '+' {
			old += line[1:]
		}
		if line[0] != '-' {
			replacement += line[1:]
		}
	}
	testenv.Must(t, edit(path, old, replacement))
}
