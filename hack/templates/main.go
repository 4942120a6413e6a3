// Command templates prepares a watches file and its directories for a pod.
//
//	templates configmap DIR   writes the ConfigMap, and the patch that mounts it, into DIR
//	templates copy DIR        copies the files into DIR, for an image
//	templates list            prints each watch's resource, name and namespace ("*" for all)
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/jsonnet-controller/jsonnet-controller/internal/project"
	"github.com/jsonnet-controller/jsonnet-controller/pkg/watches"
)

func main() {
	path := flag.String("watches", "watches.json", "the watches file")
	name := flag.String("controller-name", watches.DefaultName, "the name of watches that have none")
	flag.Parse()
	if err := run(*path, *name, flag.Arg(0), flag.Arg(1)); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(path, name, command, dir string) error {
	if command == "list" {
		return list(path, name)
	}
	if command != "configmap" && command != "copy" || dir == "" {
		return errors.New("usage: templates [-watches FILE] configmap DIR | copy DIR | list")
	}
	p, err := project.Load(path, name)
	if err != nil {
		return err
	}
	files, err := gather(path, p)
	if err != nil {
		return err
	}
	if command == "configmap" {
		if files, err = configMap(files); err != nil {
			return err
		}
	}
	for _, f := range files {
		target := filepath.Join(dir, f.path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, f.content, f.mode)); err != nil {
			return err
		}
	}
	return nil
}

// list reads no template, so that a broken one cannot stand in the way of uninstalling.
func list(path, name string) error {
	file, err := watches.Load(path, name)
	if err != nil {
		return err
	}
	for _, w := range file.Watches {
		if len(w.Namespaces) == 0 {
			w.Namespaces = []string{"*"}
		}
		for _, namespace := range w.Namespaces {
			fmt.Println(w.Resource, w.Name, namespace)
		}
	}
	return nil
}
