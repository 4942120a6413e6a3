package render_test

import (
	"context"
	"fmt"

	"github.com/jsonnet-controller/jsonnet-controller/pkg/render"
)

func ExampleDocuments() {
	results, err := render.Documents(context.Background(), "../../watches.json", []byte(`
apiVersion: example.com/v1
kind: WebApp
metadata: {name: hello, namespace: shop}
spec: {image: nginx}
`))
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, result := range results {
		fmt.Println(result.Parent.GetName(), result.Parent.Object["spec"])
		for _, child := range result.Children {
			fmt.Println(child.GetKind(), child.GetNamespace(), child.GetName())
		}
	}
	// Output:
	// hello map[image:nginx port:80 replicas:1]
	// Deployment shop hello
	// Service shop hello
}

func ExampleDocuments_noParent() {
	_, err := render.Documents(context.Background(), "../../watches.json", []byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`))
	fmt.Println(err)
	// Output: no document is a parent; add one of what is watched: webapps.example.com
}
