package testenv

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Proxy stands between the product and the API server, on 127.0.0.1, to count requests and inject faults. Whoever
// uses it acts as the administrator.
type Proxy struct {
	Kubeconfig string

	mu        sync.Mutex
	requests  []Request
	intercept Interceptor
}

// Interceptor handles a request in the proxy's place. It may pass it on to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Request is one request that reached the proxy.
type Request struct {
	Method, Path  string
	Watch, DryRun bool
}

// Describe summarises an HTTP request.
func Describe(r *http.Request) Request {
	return Request{Method: r.Method, Path: r.URL.Path, Watch: r.URL.Query().Get("watch") == "true", DryRun: r.URL.Query().Has("dryRun")}
}

// IsWrite reports whether the request could change anything.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && !r.DryRun }

// IsEvent reports whether the request is about an Event.
func (r Request) IsEvent() bool { return strings.Contains(r.Path+"/", "/events/") }

func (r Request) String() string { return r.Method + " " + r.Path }

// Proxy starts a proxy that lasts as long as the test.
func (e *Env) Proxy(t testing.TB) *Proxy {
	t.Helper()
	target, err := url.Parse(e.Config.Host)
	Must(t, err)
	next := httputil.NewSingleHostReverseProxy(target)
	next.Transport, err = rest.TransportFor(e.Config)
	Must(t, err)
	next.FlushInterval, next.ErrorLog = -1, log.New(io.Discard, "", 0)
	p := &Proxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.requests = append(p.requests, Describe(r))
		intercept := p.intercept
		p.mu.Unlock()
		if intercept == nil {
			next.ServeHTTP(w, r)
		} else {
			intercept(w, r, next)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.Kubeconfig = WriteKubeconfig(t, &clientcmdapi.Cluster{Server: server.URL}, &clientcmdapi.AuthInfo{}, "default")
	return p
}

// Intercept routes later requests through f. Nil ends that.
func (p *Proxy) Intercept(f Interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.intercept = f
}

// Take returns the requests since the last call that pass the filter, or all of them if it is nil.
func (p *Proxy) Take(filter func(Request) bool) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken := p.requests
	p.requests = nil
	return slices.DeleteFunc(taken, func(r Request) bool { return filter != nil && !filter(r) })
}
