package deploy_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

const system = "jsonnet-controller-system"

// pod stands in for a kubelet and a container runtime. It runs a Deployment's container as PID 1 and as the
// image's user, in the image's read-only root with only the pod's volumes. The network is the machine's own.
type pod struct {
	*testenv.Process
	t      *testing.T
	object *corev1.Pod
	// volumes has each volume's directory by name.
	volumes         map[string]string
	probes, metrics string
}

func startPod(t *testing.T, from *image, name string) *pod {
	t.Helper()
	deployment := &appsv1.Deployment{}
	testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: system, Name: name}, deployment))
	template := deployment.Spec.Template
	p := &pod{t: t, volumes: map[string]string{}, probes: testenv.FreeAddress(t), metrics: testenv.FreeAddress(t), object: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: system, GenerateName: name + "-", Labels: template.Labels,
			// The finalizer does what a kubelet's grace period would: the pod stays until its process has ended.
			Finalizers:      []string{"example.com/running"},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}},
		Spec: template.Spec,
	}}
	// The API server admits this only if it meets the namespace's pod security level.
	testenv.Must(t, env.Client.Create(t.Context(), p.object))
	container := template.Spec.Containers[0]
	if !*container.SecurityContext.ReadOnlyRootFilesystem {
		t.Fatal("the root file system is writable")
	}

	for _, volume := range template.Spec.Volumes {
		p.volumes[volume.Name] = t.TempDir()
		testenv.Must(t, os.Chmod(p.volumes[volume.Name], 0o777))
	}
	p.syncVolumes()
	account := t.TempDir()
	testenv.Must(t, os.Chmod(account, 0o755))
	testenv.WriteFiles(t, account, map[string]string{"namespace": system, "ca.crt": string(env.Config.CAData),
		"token": kubectl(t, system, "create token "+template.Spec.ServiceAccountName)})
	mounts := []mount{{account, "/var/run/secrets/kubernetes.io/serviceaccount", true}}
	for _, m := range container.VolumeMounts {
		mounts = append(mounts, mount{p.volumes[m.Name], m.MountPath, m.ReadOnly})
	}

	server, err := url.Parse(env.Config.Host)
	testenv.Must(t, err)
	cmd := from.command(t, mounts, slices.Concat(from.Config.Entrypoint, container.Args,
		[]string{"--health-probe-bind-address=" + p.probes, "--metrics-bind-address=" + p.metrics})...)
	cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	p.Process = testenv.Start(t, cmd)
	p.WaitFor("to acquire leader lease")
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		awaitAnswer(t, "http://"+p.probes+probe.HTTPGet.Path, "", 200)
	}
	return p
}

// syncVolumes writes each ConfigMap as the kubelet does: into a new hidden directory, which the link ..data is
// then swapped to, and which the visible names lead through.
func (p *pod) syncVolumes() {
	t := p.t
	for _, volume := range p.object.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		source, dir := &corev1.ConfigMap{}, p.volumes[volume.Name]
		testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: system, Name: volume.ConfigMap.Name}, source))
		version, err := os.MkdirTemp(dir, "..version_")
		testenv.Must(t, err)
		testenv.Must(t, os.Chmod(version, 0o755))
		for _, item := range volume.ConfigMap.Items {
			mode, file := volume.ConfigMap.DefaultMode, filepath.Join(version, item.Path)
			if item.Mode != nil {
				mode = item.Mode
			}
			testenv.Must(t, os.MkdirAll(filepath.Dir(file), 0o755))
			testenv.Must(t, os.WriteFile(file, append([]byte(source.Data[item.Key]), source.BinaryData[item.Key]...), os.FileMode(*mode)))
			top, _, _ := strings.Cut(item.Path, "/")
			if err := os.Symlink(filepath.Join("..data", top), filepath.Join(dir, top)); !os.IsExist(err) {
				testenv.Must(t, err)
			}
		}
		old, _ := os.Readlink(filepath.Join(dir, "..data"))
		testenv.Must(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..data_tmp")))
		testenv.Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		if old != "" {
			testenv.Must(t, os.RemoveAll(filepath.Join(dir, old)))
		}
	}
}

func (p *pod) awaitDeletion() {
	p.t.Helper()
	await(p.t, system, "pod/"+p.object.Name, "{.metadata.deletionGracePeriodSeconds}", "0")
}

// terminate ends the process once the pod is deleted, and lets the pod go.
func (p *pod) terminate() {
	p.t.Helper()
	p.awaitDeletion()
	requireNothingForbidden(p.t, p.Process)
	if code := p.Wait(); code != 0 {
		p.t.Errorf("exit code %d after SIGTERM", code)
	}
	kubectl(p.t, system, "patch pod "+p.object.Name+` --type merge --patch {"metadata":{"finalizers":null}}`)
}

type mount struct {
	source, target string
	readOnly       bool
}

// command prepares a process of the image, in mount and PID namespaces of its own.
func (i *image) command(t *testing.T, mounts []mount, argv ...string) *exec.Cmd {
	t.Helper()
	user, group, _ := strings.Cut(i.Config.User, ":")
	if user == "" || user == "0" {
		t.Fatalf("the image runs as %q", i.Config.User)
	}
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	become := fmt.Sprintf("--setuid %s --setgid %s", user, group)
	if os.Getuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
		become = fmt.Sprintf("--map-user %s --map-group %s", user, group)
	}
	probe := exec.Command("unshare", "--mount-proc", "true")
	probe.SysProcAttr = attributes
	if out, err := probe.CombinedOutput(); err != nil {
		testenv.Skip(t, fmt.Sprintf("needs unshare, and mount and PID namespaces: %v %s", err, out))
	}

	testenv.WriteFiles(t, i.root, map[string]string{"dev/null": "", "proc/.keep": ""})
	script := []string{`mount --make-rprivate /`, `mount --bind "$0" "$0"`, `mount -t proc proc "$0/proc"`, `mount --bind /dev/null "$0/dev/null"`}
	for _, m := range append(mounts, mount{target: "/", readOnly: true}) {
		testenv.Must(t, os.MkdirAll(filepath.Join(i.root, m.target), 0o755))
		if m.source != "" {
			script = append(script, fmt.Sprintf(`mount --bind '%s' "$0%s"`, m.source, m.target))
		}
		if m.readOnly {
			script = append(script, fmt.Sprintf(`mount -o remount,bind,ro "$0%s"`, m.target))
		}
	}
	script = append(script, fmt.Sprintf(`exec unshare --root "$0" --wd %s %s "$@"`, i.Config.WorkingDir, become))
	cmd := exec.Command("sh", append([]string{"-ec", strings.Join(script, "\n"), i.root}, argv...)...)
	cmd.SysProcAttr, cmd.Env = attributes, slices.Clone(i.Config.Env)
	return cmd
}
