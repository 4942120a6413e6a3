package shell_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// operator runs body as an exported function on the sandbox's objects. Unless the body says otherwise, only a
// change calls it again.
func (s sandbox) operator(arguments, body string) *testenv.Process {
	s.t.Helper()
	return s.bash("f() {\necho 1h >\"$3\"\n" + body + "\n}\nexport -f f\nexec bash-operator -l debug --namespace \"$NS\" " + arguments + " f")
}

func (s sandbox) requireNoTemporaryFiles() {
	s.t.Helper()
	if left, _ := filepath.Glob(filepath.Join(s.dir, "tmp", "*")); len(left) > 0 {
		s.t.Errorf("left behind: %v", left)
	}
}

func TestOperatorFollowsAnObjectsLife(t *testing.T) {
	s := newSandbox(t)
	early := s.configMap("early")
	// sed -i replaces the file.
	p := s.operator("v1/ConfigMap", `
		echo "$1 $(sed -n 's/^  name: //p' "$2") $(ls -ld "${2%/*}" "$2" "$3" | cut -c1-10 | tr '\n' ' ')"
		if [ "$1" = Delete ]; then
			echo 'metadata: {finalizers: null}' >"$2"
		else
			sed -i.old 's/colour: red/colour: green/' "$2"
			grep -q '^  finalizers:' "$2" || sed -i.old 's|^metadata:|&\n  finalizers: [example.com/f]|' "$2"
		fi`)
	p.WaitFor("Apply early drwx------ -rw------- -rw-------")
	s.awaitField(early, "[example.com/f]", "metadata", "finalizers")
	late := s.configMap("late")
	s.awaitField(late, "green", "data", "colour")
	s.patch(late, `{data: {colour: red}}`)
	s.awaitField(late, "green", "data", "colour")
	env.Kubectl(t, "", "delete", "configmap", "early", "-n", s.namespace, "--timeout=90s")
	p.WaitFor("Delete early")
	if p.Stop() != 0 {
		t.Error("SIGTERM must end the operator with exit code 0")
	}
	s.requireNoTemporaryFiles()
}

func TestOperatorTakesTheFileAsAMergePatch(t *testing.T) {
	s := newSandbox(t)
	a, b := s.configMap("a"), s.configMap("b")
	p := s.operator("v1/ConfigMap", `echo 'data: {size: null, shape: round}' >"$2"`)
	s.awaitField(a, "map[colour:red shape:round]", "data")
	s.awaitField(b, "map[colour:red shape:round]", "data")
	p.Stop()
	if got := strings.Count(p.Stderr(), "set a key to null"); got != 1 {
		t.Errorf("%d warnings about keys left out, want 1", got)
	}
}

func TestOperatorRequeuesAndWritesNothingWhenIdle(t *testing.T) {
	s := newSandbox(t)
	config := s.configMap("a")
	p := s.operator("v1/ConfigMap", `echo called; echo '# a comment' >>"$2"; echo 0.05 >"$3"`)
	awaitCount(t, p, "called", 4)
	s.requireUnchanged(config)
}

func TestOperatorCallsAgainAfterTenSeconds(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	config := s.configMap("a")
	failing := s.operator("v1/ConfigMap", `echo called; echo 'data: {a: b}' >"$2"; echo 0 >"$3"; return 3`)
	silent := s.operator("v1/ConfigMap", `echo called; : >"$3"`)
	failing.WaitFor(`exit code 3" object=` + s.namespace + `/a retryIn=10s`)
	silent.WaitFor("nextIn=10s")
	awaitCount(t, failing, "called", 2)
	awaitCount(t, silent, "called", 2)
	s.requireUnchanged(config)
}

func TestOperatorKeepsAnEditMadeWhileItsHookRuns(t *testing.T) {
	s := newSandbox(t)
	config := s.configMap("a")
	p := s.operator("v1/ConfigMap", `
		if mkdir running; then trap 'rmdir running' EXIT; else echo twice at once; fi
		echo called
		until [ -e go ]; do sleep 0.02; done
		sed -i.old 's/colour: red/colour: green/; s/size: small/size: large/' "$2"`)
	p.WaitFor("called")
	s.patch(config, `{data: {colour: blue}}`)
	// The operator has seen that edit once it has seen a later one.
	s.configMap("b")
	p.WaitFor("twice at once")
	if got := strings.Count(p.Stdout(), "twice at once"); got != 1 {
		t.Errorf("%d other runs started beside the first, want only that of the other object", got)
	}
	testenv.WriteFiles(t, s.dir, map[string]string{"go": ""})
	s.awaitField(config, "map[colour:blue size:large]", "data")
	p.WaitFor("the object changed while the hook ran")
}

// hang starts descendants that are hard to end, and prints everyone's PID.
const hang = `
	trap '' TERM
	sleep 600 & echo "pid $!"
	(set -m; sleep 600 & echo "pid $!")
	echo "pid $$"
	echo 'data: {a: b}' >"$2"
	echo hanging
	wait`

func awaitNoProcesses(t *testing.T, output string) {
	t.Helper()
	if got := strings.Count(output, "pid "); got < 3 {
		t.Fatalf("the hook reported %d processes", got)
	}
	for line := range strings.Lines(output) {
		pid, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(line, "pid ")))
		if err != nil {
			continue
		}
		testenv.Eventually(t, func() error {
			// Reaping an orphan is up to this machine's PID 1.
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			if errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) || strings.Contains(string(stat), ") Z ") {
				return nil
			}
			return fmt.Errorf("process %d is still running", pid)
		})
	}
}

func needProc(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("/proc/self/stat"); err != nil {
		testenv.Skip(t, "finding descendants in other process groups needs /proc")
	}
}

func TestOperatorKillsAHookThatHangs(t *testing.T) {
	t.Parallel()
	needProc(t)
	s := newSandbox(t)
	config := s.configMap("a")
	p := s.operator("--timeout 2s v1/ConfigMap", hang)
	p.WaitFor("exceeded its timeout")
	awaitNoProcesses(t, p.Stdout())
	s.requireUnchanged(config)
	s.requireNoTemporaryFiles()
}

func TestSeveralOperatorsEndWithTheirHooks(t *testing.T) {
	t.Parallel()
	needProc(t)
	s := newSandbox(t)
	s.configMap("a")
	p := s.bash(`f() {` + hang + `
		}
		export -f f
		bash-operator --namespace "$NS" v1/ConfigMap f & first=$!
		bash-operator -l debug operator --namespace "$NS" /v1/ServiceAccount f & second=$!
		BASH_OPERATOR_NAMESPACE=$NS bash-operator operator core/v1/ConfigMap f & third=$!
		trap 'kill $first $second $third; wait $first && wait $second && wait $third; exit' TERM
		wait`)
	awaitCount(t, p, "hanging", 3)
	if code := p.Stop(); code != 0 {
		t.Errorf("exit code %d, want 0", code)
	}
	awaitNoProcesses(t, p.Stdout())
	s.requireNoTemporaryFiles()
}

func TestOperatorNamespaces(t *testing.T) {
	s, other := newSandbox(t), newSandbox(t)
	s.configMap("a")
	other.configMap("a")
	const f = `f() { grep '^  namespace:' "$2"; echo 1h >"$3"; }; export -f f; `
	for _, command := range []string{
		`exec bash-operator --namespace "$NS" --all-namespaces v1/ConfigMap f`,
		`BASH_OPERATOR_ALL_NAMESPACES=true exec bash-operator v1/ConfigMap f`,
	} {
		p := s.bash(f + command)
		p.WaitFor("namespace: " + s.namespace)
		p.WaitFor("namespace: " + other.namespace)
		p.Stop()
	}

	kubeconfig := s.account("", []string{"configmaps"}, "list", "watch")
	p := s.bash(f + `BASH_OPERATOR_LOG_LEVEL=OFF KUBECONFIG='` + kubeconfig + `' exec bash-operator v1/ConfigMap f`)
	p.WaitFor("namespace: " + s.namespace)
	if p.Stop(); p.Stderr() != "" {
		t.Error("the log level off must log nothing")
	}
	requireExit(t, s.bash(f+`KUBECONFIG='`+kubeconfig+`' exec bash-operator -A v1/ConfigMap f`), 1, "forbidden", "--namespace")
}

func TestOperatorWritesTheStatusOfACustomResource(t *testing.T) {
	s := newSandbox(t)
	testenv.WriteFiles(t, s.dir, map[string]string{
		"crd.yaml": `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "lamps.example.com"},
"spec": {"group": "example.com", "scope": "Cluster", "names": {"kind": "Lamp", "plural": "lamps"}, "versions": [{"name": "v1", "served": true, "storage": true,
"subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		"sync it": "#!/bin/sh\necho \"{spec: {seen: $1}, status: {lit: true}}\" >\"$3\"",
	})
	p := s.bash(`kubectl apply -f crd.yaml && exec jsonnet-controller operator example.com/v1/Lamp "'./sync it' yes-indeed"`)
	p.WaitFor("watching")
	env.Kubectl(t, "", "wait", "crd", "lamps.example.com", "--for=condition=Established")
	lamp := s.create(`{apiVersion: example.com/v1, kind: Lamp, metadata: {name: ` + s.namespace + `}, spec: {serial: 9007199254740993}}`)
	s.awaitField(lamp, "map[lit:true]", "status")
	s.awaitField(lamp, "map[seen:yes-indeed serial:9007199254740993]", "spec")
}

func TestNamesAndValuesStayData(t *testing.T) {
	s := newSandbox(t)
	const text = `$(touch ran) "a b" 'c' ` + "`touch ran`"
	role := s.parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role}`)
	role.SetName(text)
	role.SetAnnotations(map[string]string{"a": text, "b": "before"})
	testenv.Must(t, env.Client.Create(t.Context(), role))
	s.bash(`f() { sed -i.old 's/b: before/b: after/' "$2"; }; export -f f
		export TMPDIR=$TMPDIR/'a b $(touch ran)'; mkdir "$TMPDIR"
		exec bash-operator -n "$NS" rbac.authorization.k8s.io/v1/Role f`)
	s.awaitField(role, "map[a:"+text+" b:after]", "metadata", "annotations")
	if _, err := os.Stat(filepath.Join(s.dir, "ran")); err == nil {
		t.Error("a name or a value was run as shell text")
	}
}

func TestOperatorNamesBadInput(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	for command, want := range map[string]string{
		`f() { :; }; bash-operator v1/Secret f`:                           "export -f f",
		`bash-operator v1/Secret 'echo "open'`:                            "must be bash text",
		`bash-operator v1/Secret ' '`:                                     "FUNCTION is empty",
		`bash-operator v1/Secret`:                                         "expected GROUP/VERSION/KIND and FUNCTION",
		`bash-operator v1/Secrit true`:                                    `"v1/Secrit" is not served`,
		`bash-operator -l loud v1/Secret true`:                            `unknown log level "loud"`,
		`bash-operator -n 'a b' v1/Secret true`:                           "not a valid namespace",
		`bash-operator --timeout soon v1/Secret true`:                     "a duration such as 90s",
		`BASH_OPERATOR_ALL_NAMESPACES=maybe bash-operator v1/Secret true`: "must be true or false",
	} {
		requireExit(t, s.bash(command), 1, want)
	}
}
