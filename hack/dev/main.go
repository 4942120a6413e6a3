// Command dev runs bin/jsonnet-controller on a throwaway control plane. With arguments it runs them as a command
// against that cluster and exits; without, it stays up until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/devcluster"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

func main() {
	flags := flag.NewFlagSet("dev", flag.ExitOnError)
	path := flags.String("watches", "watches.json", "path to the watches file")
	_ = flags.Parse(os.Args[1:])
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *path, flags.Args())
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, path string, script []string) (err error) {
	if _, err := watches.Load(path, ""); err != nil {
		return err
	}
	root, err := devcluster.Root()
	if err != nil {
		return err
	}
	fmt.Println("Starting etcd and kube-apiserver on 127.0.0.1 ...")
	cluster, err := devcluster.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	if err := cluster.StartControllers(); err != nil {
		fmt.Println("Namespaces will not finish deleting here:", err)
	}
	c, err := client.New(cluster.Config, client.Options{})
	if err != nil {
		return err
	}
	interrupted := ctx
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go devcluster.FakeWorkloads(ctx, c, "")

	bin := filepath.Join(root, "bin")
	tools := bin + string(os.PathListSeparator) + cluster.Bin
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		// Everything that is started here sees only this cluster.
		cmd.Env = append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig, "KUBECACHEDIR="+filepath.Join(filepath.Dir(cluster.Kubeconfig), "cache"),
			"PATH="+tools+string(os.PathListSeparator)+os.Getenv("PATH"))
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd
	}
	manager := command(filepath.Join(bin, "jsonnet-controller"), "run", "--watches", path, "--kubeconfig", cluster.Kubeconfig, "--zap-encoder=console")
	if len(script) == 0 {
		fmt.Printf("\nThe cluster is up. It runs no containers: workloads are just marked ready. In another terminal:\n\n"+
			"  export KUBECONFIG=%s\n  export PATH=\"%s:$PATH\"\n\nEdits to %s and its templates take effect as you save. Ctrl-C ends it all.\n\n", cluster.Kubeconfig, tools, path)
		if err := manager.Run(); interrupted.Err() == nil {
			return fmt.Errorf("the manager stopped: %w", err)
		}
		return nil
	}
	var log strings.Builder
	manager.Stdout, manager.Stderr = &log, &log
	if err := manager.Start(); err != nil {
		return err
	}
	err = command(script...).Run()
	cancel()
	if _ = manager.Wait(); err != nil {
		return fmt.Errorf("%s: %w\nThe manager's log:\n%s", script[0], err, &log)
	}
	return nil
}
