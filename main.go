// Command jsonnet-controller runs Kubernetes operators written in Jsonnet.
package main

import (
	"os"

	"github.com/jsonnet-controller/jsonnet-controller/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args))
}
