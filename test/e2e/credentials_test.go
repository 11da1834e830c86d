package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestTokenIsNotSentOverPlainHTTP(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1, Extra: apiService("check: {type: http, port: 8080, tokenFile: /etc/cpvip/token}")})
	node := c.Nodes[0]
	node.WriteFile("/etc/cpvip/token", lab.Token)
	var checks, tokens atomic.Int64
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		checks.Add(1)
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			tokens.Add(1)
		}
	})}
	listener := node.Listen("tcp", ":8080")
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	c.Start()

	lab.Eventually(t, "two checks arrive", func() bool { return checks.Load() >= 2 })
	node.CLI("doctor")
	if tokens.Load() > 0 {
		t.Fatal("the token was sent in the clear")
	}
	lab.RequirePhrases(t, node.AwaitWarning("check-token-withheld"), "check.type", "https")
	node.AwaitBackend(node.APIAddress(), status.BackendUnverified)
	c.AwaitServing()
}

func TestTokenWaitsForACA(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1, NoCAFile: true})
	node := c.Nodes[0]
	// Only port 6443 has a CA by default. It would be ready if it got the token.
	node.StartAPIServer(lab.APIServerOptions{CA: c.CA, Port: 8443}).RefuseAnonymous()
	backend := node.IP.String() + ":8443"
	configure := func(keys string) {
		node.WriteConfig(c.Config + "services: [{port: 8443, check: {type: https, tokenFile: /etc/cpvip/token" + keys + "}}]")
	}
	node.WriteFile("/etc/cpvip/token", lab.Token)
	configure("")
	node.Start()
	lab.RequirePhrases(t, node.AwaitWarning("check-token-withheld"), "check.caFile")
	node.AwaitBackend(backend, status.BackendUnverified)

	configure(", caFile: /etc/kubernetes/pki/ca.crt")
	node.MustCLI("reload")
	if s := node.AwaitStatus("the CA is missed", func(s status.Status) bool {
		return rig.Warning(s, "no-ca") != ""
	}); rig.Backend(s, backend).State != status.BackendUnverified {
		t.Errorf("before there is a CA, the backend is %s", rig.Backend(s, backend).State)
	}

	node.InstallCA()
	node.AwaitBackend(backend, status.BackendReady)
}

func TestTheClustersCAIsRotatedWithNoBackendLost(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	c.AwaitHealthy()
	next := lab.NewCA(t)
	trust := func(bundle string) {
		for _, node := range c.Nodes {
			node.WriteFile("/etc/kubernetes/pki/ca.crt", bundle)
		}
		for _, node := range c.Nodes {
			checks := node.API.Checks()
			lab.Eventually(t, "the checks have run with the new file", func() bool { return node.API.Checks() >= checks+3*len(c.Nodes) })
		}
	}
	trust(next.PEM + c.CA.PEM)
	for _, node := range c.Nodes {
		node.API.Reissue(next, 365*24*time.Hour, rig.VIP.String())
	}
	trust(next.PEM)
	c.CA = next
	c.AwaitServing()
	if s := c.Nodes[0].Status(); len(s.Warnings) > 0 || len(c.Nodes[0].Events("backend", "unready")) > 0 {
		t.Errorf("the rotation disturbed the checks: %v, %v", s.Warnings, s.Events)
	}
	t.Log("the file was in use all along")
	c.Nodes[0].WriteFile("/etc/kubernetes/pki/ca.crt", lab.NewCA(t).PEM)
	c.Nodes[0].AwaitWarning("certificate-untrusted")
}
