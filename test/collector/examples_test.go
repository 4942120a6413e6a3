package collector_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// example runs an example's own watches, and then the commands in its README. The examples use fixed names and
// watch all namespaces, so they take turns.
func example(t *testing.T, name string) *testenv.World {
	env.NeedControllers(t)
	w, watches := env.World(t, "", nil), filepath.Join("examples", name, "watches.json")
	if name == "webapp" {
		watches = "watches.json"
	}
	w.NS = "default"
	go devcluster.FakeWorkloads(t.Context(), w.Client, w.NS)
	w.Run("--watches", filepath.Join(env.Root, watches))
	readme, err := os.ReadFile(filepath.Join(env.Root, "examples", name, "README.md"))
	testenv.Must(t, err)
	script := env.Command(t, "bash", "-euc", regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(string(readme))[1])
	script.Dir = env.Root
	if code := testenv.Start(t, script).Wait(); code != 0 {
		t.Fatalf("the README's commands exited with %d", code)
	}
	return w
}

func TestWebAppExample(t *testing.T) {
	w := example(t, "webapp")
	const kind, deployment = "example.com/v1/WebApp", "apps/v1/Deployment"
	w.AwaitField(kind, "hello", "status url", "http://hello.example.com")
	w.Await("networking.k8s.io/v1/Ingress", "hello")
	w.Await("autoscaling/v2/HorizontalPodAutoscaler", "hello")
	first := w.AwaitCount(job, 1)[0]
	w.Proxy.Take(nil)
	w.Patch(kind, "hello", `spec: {image: "nginx:1.29", host: null}`)
	w.AwaitReasonOf(kind, "hello", "Applied")
	if order := fmt.Sprint(w.Proxy.Take(testenv.Request.IsWrite)); !regexp.MustCompile(`PATCH \S+/jobs/.*PATCH \S+/deployments/hello.*DELETE \S+/jobs/` + first.GetName()).MatchString(order) {
		t.Errorf("want the new migration, the rollout, and then the old migration's removal: %s", order)
	}
	w.AwaitField(kind, "hello", "status url", "http://hello.default.svc")
	w.AwaitGone("networking.k8s.io/v1/Ingress", "hello")
	w.Delete(kind, "hello")
	w.AwaitGone(deployment, "hello")
	w.AwaitGone(kind, "hello")
}

func TestTenantExample(t *testing.T) {
	w := example(t, "tenant")
	w.Await("networking.k8s.io/v1/NetworkPolicy", "shop/tenant")
	w.AwaitField("rbac.authorization.k8s.io/v1/RoleBinding", "shop/tenant-edit", "subjects", "[map[apiGroup:rbac.authorization.k8s.io kind:Group name:retail-developers]]")
	w.Patch("v1/Namespace", "/shop", `metadata: {labels: {example.com/size: large}}`)
	w.AwaitField("v1/ResourceQuota", "shop/tenant", "spec hard pods", "200")
	w.Delete("v1/Namespace", "/shop")
	w.AwaitGone("v1/Namespace", "/shop")
}

func TestSecretSyncExample(t *testing.T) {
	w := example(t, "secret-sync")
	const secret = "v1/Secret"
	w.Patch(secret, "registry", `stringData: {token: new}`)
	w.AwaitField(secret, "storefront/registry", "data token", "bmV3")
	w.Create("v1/Namespace", "/blog", `metadata: {labels: {team: web}}`)
	w.AwaitField(secret, "blog/registry", "data token", "bmV3")
	w.Patch("v1/Namespace", "/storefront", `metadata: {labels: {team: null}}`)
	w.AwaitGone(secret, "storefront/registry")
	w.Delete(secret, "registry")
	w.AwaitGone(secret, "blog/registry")
	w.AwaitGone(secret, "registry")
}

func TestDatabaseExample(t *testing.T) {
	w := example(t, "database")
	const kind = "example.com/v1/Database"
	volume, password := w.Get("v1/PersistentVolumeClaim", "orders"), testenv.Field(w.Get("v1/Secret", "orders-password"), "data password")
	if backups := w.List(job); volume == nil || password == "" || w.Get("apps/v1/StatefulSet", "orders") != nil || len(backups) != 1 || !strings.HasPrefix(backups[0].GetName(), "orders-backup-") {
		t.Fatalf("want the volume, the password and one backup, and no server; the Jobs are %v", backups)
	}
	w.Create(kind, "orders", `spec: {storage: 5Gi}`)
	w.AwaitReasonOf(kind, "orders", "Applied")
	plain, _ := base64.StdEncoding.DecodeString(password)
	w.AwaitField("v1/Secret", "orders-connection", "data url", base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "postgres://postgres:%s@orders.default.svc:5432", plain)))
	w.AwaitField("v1/PersistentVolumeClaim", "orders", "metadata uid", string(volume.GetUID()))
	w.Delete(kind, "orders")
	w.AwaitGone(kind, "orders")
	for _, backup := range w.AwaitCount(job, 2) {
		w.Delete(job, backup.GetName())
	}
}

func TestServicePerPodExample(t *testing.T) {
	w := example(t, "service-per-pod")
	const set = "apps/v1/StatefulSet"
	w.Create(set, "plain", `spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}`)
	w.Patch(set, "cache", `spec: {replicas: 1}`)
	w.AwaitGone("v1/Service", "cache-1")
	w.AwaitField("v1/Service", "cache-0", "spec selector", "map[statefulset.kubernetes.io/pod-name:cache-0]")
	w.Patch(set, "cache", `metadata: {annotations: {example.com/service-per-pod: null}}`)
	w.AwaitField(set, "cache", "metadata finalizers", "")
	w.AwaitIdle(2)
	if writes := w.Proxy.Take(func(r testenv.Request) bool {
		return strings.Contains(r.Path, "/plain") || strings.HasSuffix(r.Path, "/status")
	}); len(writes) > 0 {
		t.Errorf("another StatefulSet, or a status, was touched: %v", writes)
	}
}

func TestMakeDemoAndDev(t *testing.T) {
	// A kubeconfig that leads nowhere shows that neither uses the user's own.
	run := func(args ...string) *testenv.Process {
		cmd := env.Command(t, "make", args...)
		cmd.Dir, cmd.Env = env.Root, append(os.Environ(), "KUBECONFIG="+os.DevNull)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		return testenv.Start(t, cmd)
	}
	// Building can take minutes, which must not count against the waits below.
	build := env.Command(t, "go", "build", "-o", os.DevNull, "./hack/dev")
	build.Dir = env.Root
	env.PlainBinary(t)
	testenv.Must(t, build.Run())

	demo := run("demo")
	if code := demo.Wait(); code != 0 || !strings.Contains(demo.Stdout(), "Children left: none") {
		t.Fatalf("make demo exited with %d", code)
	}
	dev := run("dev", "EXAMPLE=tenant")
	dev.WaitFor("Watching")
	kubeconfig := regexp.MustCompile(`export KUBECONFIG=(\S+)`).FindStringSubmatch(dev.Stdout())[1]
	env.Kubectl(t, "", "--kubeconfig", kubeconfig, "apply", "-f", filepath.Join(env.Root, "examples/tenant/sample.yaml"))
	dev.WaitFor("ResourceQuota shop/tenant")
	testenv.Must(t, syscall.Kill(-dev.Cmd.Process.Pid, syscall.SIGINT))
	dev.Wait()
	if _, err := os.Stat(kubeconfig); err == nil {
		t.Error("Ctrl-C left the cluster's files behind")
	}
}
