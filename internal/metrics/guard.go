package metrics

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Guard lets a request through if the API server knows its bearer token and RBAC allows that user its path.
// controller-runtime's filter does the same, but links in all of k8s.io/apiserver.
func Guard(config *rest.Config, client *http.Client) (server.Filter, error) {
	// Whoever reaches the port causes reviews, which must not crowd out the manager's own requests.
	config = rest.CopyConfig(config)
	config.QPS, config.Burst = 10, 20
	tokens, err := authentication.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	access, err := authorization.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	g := guard{tokens.TokenReviews(), access.SubjectAccessReviews()}
	return func(log logr.Logger, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch code, err := g.review(r); code {
			case http.StatusOK:
				next.ServeHTTP(w, r)
			case http.StatusInternalServerError:
				log.Error(err, "Cannot check who asks for the metrics; the manager needs to create tokenreviews and subjectaccessreviews")
				http.Error(w, "the request could not be checked; see the manager's log", code)
			default:
				http.Error(w, err.Error(), code)
			}
		}), nil
	}, nil
}

type guard struct {
	tokens authentication.TokenReviewInterface
	access authorization.SubjectAccessReviewInterface
}

// review returns the status to answer with, and why if that is not 200.
func (g guard) review(r *http.Request) (int, error) {
	header := strings.Fields(r.Header.Get("Authorization"))
	if len(header) != 2 || !strings.EqualFold(header[0], "Bearer") {
		return http.StatusUnauthorized, fmt.Errorf("send the bearer token of an account that may get %s", r.URL.Path)
	}
	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	token, err := g.tokens.Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: header[1]}}, metav1.CreateOptions{})
	if err != nil {
		return http.StatusInternalServerError, err
	}
	if !token.Status.Authenticated {
		return http.StatusUnauthorized, fmt.Errorf("the cluster does not accept this token; send that of an account that may get %s", r.URL.Path)
	}
	user := token.Status.User
	question := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: r.URL.Path, Verb: "get"},
	}
	for key, values := range user.Extra {
		question.Extra[key] = authorizationv1.ExtraValue(values)
	}
	answer, err := g.access.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: question}, metav1.CreateOptions{})
	if err != nil {
		return http.StatusInternalServerError, err
	}
	if !answer.Status.Allowed {
		return http.StatusForbidden, fmt.Errorf(`%s needs a ClusterRole with the rule {nonResourceURLs: [%q], verbs: ["get"]}`, user.Username, r.URL.Path)
	}
	return http.StatusOK, nil
}
