package devcluster_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jsonnet-controller/jsonnet-controller/internal/testenv"
)

var env testenv.Env

func TestMain(m *testing.M) { testenv.Run(m, &env, nil) }

func TestRestartKeepsDataAndCredentials(t *testing.T) {
	namespace := env.Namespace(t)
	testenv.Must(t, env.RestartAPIServer())
	testenv.Must(t, env.Client.Get(t.Context(), client.ObjectKey{Name: namespace}, &corev1.Namespace{}))
}
