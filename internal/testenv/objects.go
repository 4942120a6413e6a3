package testenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// patience bounds every wait. It is generous because a passing test never uses it up.
const patience = 90 * time.Second

// Eventually polls until check returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(pause)
	}
}

// Namespace creates a namespace for one test.
func (e *Env) Namespace(t testing.TB) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Must(t, e.Client.Create(t.Context(), namespace))
	return namespace.Name
}

// ServiceAccount returns a kubeconfig for an account, which it creates if need be, with no rights of its own.
func (e *Env) ServiceAccount(t testing.TB, namespace, name string) string {
	t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if err := e.Client.Get(t.Context(), client.ObjectKeyFromObject(account), account); err != nil {
		Must(t, e.Client.Create(t.Context(), account))
	}
	request := &authenticationv1.TokenRequest{}
	Must(t, e.Client.SubResource("token").Create(t.Context(), account, request))
	return WriteKubeconfig(t, &clientcmdapi.Cluster{Server: e.Config.Host, CertificateAuthorityData: e.Config.CAData},
		&clientcmdapi.AuthInfo{Token: request.Status.Token}, namespace)
}

// WriteKubeconfig writes a kubeconfig with one context, and returns its path.
func WriteKubeconfig(t testing.TB, cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo, namespace string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": user},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: namespace}},
		CurrentContext: "test",
	}, path))
	return path
}

// WriteFiles writes files below dir, by relative path. Those that start with "#!" are executable.
func WriteFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), mode))
	}
}
