package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/jsonnet-controller/jsonnet-controller/internal/procstat"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

// manager is a running bin/jsonnet-controller, with its default settings and its log going to a file.
type manager struct {
	cmd     *exec.Cmd
	metrics string
	peak    func() float64
}

func (r *run) startManager() (*manager, error) {
	address, err := testenv.NextAddress()
	if err != nil {
		return nil, err
	}
	m := &manager{metrics: address}
	log, err := os.Create(filepath.Join(r.dir, ".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	m.cmd = exec.Command("bin/jsonnet-controller", "run", "--watches", filepath.Join(r.dir, "watches.json"), "--kubeconfig", r.Kubeconfig,
		"--metrics-bind-address", m.metrics, "--pprof-bind-address", r.profile)
	m.cmd.Stderr = log
	if err := m.cmd.Start(); err != nil {
		return nil, err
	}
	m.peak = procstat.PeakMemory(m.cmd.Process.Pid, 250*time.Millisecond)
	return m, nil
}

// stop returns the peak of memory in MiB.
func (m *manager) stop() float64 {
	peak := m.peak()
	_ = m.cmd.Process.Signal(syscall.SIGTERM)
	_ = m.cmd.Wait()
	return peak
}

func (m *manager) scrape() testenv.Metrics {
	response, err := http.Get("http://" + m.metrics + "/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return testenv.Metrics(page)
}

// seen returns how many parents have had a pass.
func (m *manager) seen() int { return int(m.scrape().Sum("jsonnet_controller_parents")) }

func (m *manager) awaitIdle(ctx context.Context, parents int) error {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 20*time.Minute, false, func(context.Context) (bool, error) {
		page := m.scrape()
		return int(page.Sum("jsonnet_controller_parents")) == parents && page.Sum("workqueue_depth")+page.Sum("controller_runtime_active_workers") == 0, nil
	})
}
