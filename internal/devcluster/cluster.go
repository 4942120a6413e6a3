// Package devcluster runs a throwaway Kubernetes control plane on 127.0.0.1, for the demo, the tests and the
// benchmark. The product does not import it.
package devcluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a running etcd and kube-apiserver, with RBAC on.
type Cluster struct {
	// Config and Kubeconfig (a path) give an administrator's access.
	Config     *rest.Config
	Kubeconfig string
	// Bin is the directory that holds kubectl and the servers.
	Bin string

	dir         string
	env         *envtest.Environment
	controllers *exec.Cmd
}

// Root returns the top of the checkout that the working directory is in.
func Root() (string, error) {
	dir, err := os.Getwd()
	for err == nil {
		if _, err := os.Stat(filepath.Join(dir, "hack", "control-plane.sh")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errors.New("run this inside a clone of jsonnet-controller")
		}
		dir = filepath.Dir(dir)
	}
	return "", err
}

// Start installs the servers if need be, and returns once the API server answers.
func Start() (*Cluster, error) {
	log.SetLogger(logr.Discard())
	bin, err := findServers()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "devcluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Bin: bin, dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	c.env = &envtest.Environment{
		// Set outright, so that $USE_EXISTING_CLUSTER cannot point this at someone's real cluster.
		UseExistingCluster:       new(false),
		BinaryAssetsDirectory:    bin,
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	server := c.env.ControlPlane.GetAPIServer()
	server.Address = "127.0.0.1"
	// A certificate directory of our own outlives RestartAPIServer.
	server.CertDir = dir
	server.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("shutdown-watch-termination-grace-period", "1s").
		Set("service-cluster-ip-range", "10.96.0.0/16")
	if c.Config, err = c.env.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the control plane: %w", err), os.RemoveAll(dir))
	}
	c.Config.QPS = -1
	if err := os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func findServers() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	find := exec.Command(filepath.Join(root, "hack", "control-plane.sh"))
	find.Stderr = os.Stderr
	out, err := find.Output()
	if err != nil {
		return "", fmt.Errorf("finding etcd and kube-apiserver: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// ErrNoControllers means that this installation has no kube-controller-manager.
var ErrNoControllers = errors.New("kube-controller-manager is not installed (hack/control-plane.sh gets it where micromamba exists)")

// StartControllers runs the parts of kube-controller-manager that delete things. The garbage collector looks for
// new kinds every 30 seconds, so install CRDs first where that matters.
func (c *Cluster) StartControllers() error {
	path := filepath.Join(c.Bin, "kube-controller-manager")
	if _, err := os.Stat(path); err != nil {
		return ErrNoControllers
	}
	cmd := exec.Command(path, "--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=200", "--kube-api-burst=400",
		"--controllers=garbagecollector,namespace,ttl-after-finished,pvc-protection,pv-protection")
	if err := cmd.Start(); err != nil {
		return err
	}
	c.controllers = cmd
	return nil
}

// RestartAPIServer stops the API server and starts it again at the same address, with the same data.
func (c *Cluster) RestartAPIServer() error {
	server := c.env.ControlPlane.GetAPIServer()
	if err := server.Stop(); err != nil {
		return err
	}
	return server.Start()
}

// Erase removes a key from etcd behind the API server's back, finalizers or not.
func (c *Cluster) Erase(key string) error {
	body, _ := json.Marshal(map[string][]byte{"key": []byte(key)})
	response, err := http.Post(c.env.ControlPlane.Etcd.URL.JoinPath("/v3/kv/deleterange").String(), "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Stop ends the servers and removes their data.
func (c *Cluster) Stop() error {
	if c.controllers != nil {
		_ = c.controllers.Process.Kill()
		_ = c.controllers.Wait()
	}
	return errors.Join(c.env.Stop(), os.RemoveAll(c.dir))
}
