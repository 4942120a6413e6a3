package controllers_test

import (
	"context"
	"log"
	"path/filepath"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/jsonnet-controller/jsonnet-controller/controllers"
	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, env.InstallWidgets) }

func ExampleSetup() {
	ctx := signals.SetupSignalHandler()
	mgr, err := manager.New(config.GetConfigOrDie(), manager.Options{})
	if err != nil {
		log.Fatal(err)
	}
	if err := controllers.Setup(ctx, mgr, controllers.Options{Watches: "watches.json", InstallCRDs: true}); err != nil {
		log.Fatal(err)
	}
	if err := mgr.Start(ctx); err != nil {
		log.Fatal(err)
	}
}

func TestSetupInAnotherProgramsManager(t *testing.T) {
	w := env.World(t, "", nil)
	mgr, err := manager.New(env.Config, manager.Options{Metrics: server.Options{BindAddress: "0"}})
	testenv.Must(t, err)
	testenv.Must(t, controllers.Setup(t.Context(), mgr, controllers.Options{Watches: filepath.Join(w.Dir, "watches.json"), ControllerName: "embedded"}))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	w.Render("p", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`)
	w.AwaitReason("p", "Applied")
	w.AwaitField(testenv.Widget, "p", "metadata finalizers", "[jsonnet-controller.io/embedded]")
	w.Await("v1/ConfigMap", "a")
	stop()
	testenv.Must(t, <-ended)
}
