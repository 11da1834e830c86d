package kube

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	auditLog    = "/var/lib/audit.log"
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, resources: [{group: "", resources: [pods/exec]}]}]
`
	workerAndPod = `apiVersion: v1
kind: Node
metadata: {name: worker}
status: {addresses: [{type: InternalIP, address: 192.0.2.30}]}
---
apiVersion: v1
kind: Pod
metadata: {name: shell}
spec: {nodeName: worker, containers: [{name: shell, image: none}]}
`
)

func TestDirectExecLivesThroughTenMovesAndIsAudited(t *testing.T) {
	rig.RequireDirect(t)
	p := Start(t, Options{
		Config: rig.DirectService,
		Files:  map[string]string{"/etc/audit.yaml": auditPolicy},
		// No controller makes service accounts here.
		Flags: []string{"--audit-policy-file=/etc/audit.yaml", "--audit-log-path=" + auditLog, "--disable-admission-plugins=ServiceAccount"},
	})
	p.AwaitDirect()
	serveEchoingKubelet(t, p.LAN.Host("worker", "192.0.2.30"))
	if result := p.Kubectl(p.Client, "create", "-f", p.Client.WriteFile("/etc/pod.yaml", workerAndPod)); result.Code != 0 {
		t.Fatalf("kubectl: %s", result.Stderr)
	}

	var streams []io.ReadWriter
	lab.Eventually(t, "each apiserver has an exec in its audit log", func() bool {
		streams = append(streams, p.exec(t))
		return !slices.ContainsFunc(p.Nodes, func(node *rig.Node) bool { return len(auditedSources(t, node)) == 0 })
	})
	for move := range 10 {
		next := p.Others(p.AwaitHolder())[move%2]
		next.MustCLI("handover", next.Name)
		for i, stream := range streams {
			if err := expectEcho(stream); err != nil {
				t.Fatalf("stream %d, after move %d: %v", i, move+1, err)
			}
		}
	}
	for _, node := range p.Nodes {
		if sources := slices.Compact(auditedSources(t, node)); !slices.Equal(sources, []string{p.Client.IP.String()}) {
			t.Errorf("the audit log of %s names %v", node, sources)
		}
	}
}

// serveEchoingKubelet agrees to any upgrade. The apiserver then only passes bytes.
func serveEchoingKubelet(t *testing.T, host *lab.Host) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, conn)
	}
	server := &httptest.Server{Listener: host.Listen("tcp", ":10250"), Config: &http.Server{Handler: http.HandlerFunc(handler), ReadHeaderTimeout: lab.Patience}}
	server.StartTLS()
	t.Cleanup(server.Close)
}

// exec makes the request of "kubectl exec", and returns its connection.
func (p *ControlPlane) exec(t *testing.T) io.ReadWriter {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", p.kubeconfig)
	lab.Check(t, err)
	config.NextProtos = []string{"http/1.1"}
	tlsConfig, err := rest.TLSConfigFor(config)
	lab.Check(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, config.Host+"/api/v1/namespaces/default/pods/shell/exec?command=cat&stdin=1&stdout=1", nil)
	lab.Check(t, err)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	response, err := (&http.Transport{DialContext: p.Client.DialContext, TLSClientConfig: tlsConfig}).RoundTrip(request)
	lab.Check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusSwitchingProtocols {
		body, _ := io.ReadAll(response.Body)
		t.Fatalf("exec: %s: %s", response.Status, body)
	}
	return response.Body.(io.ReadWriter)
}

func expectEcho(stream io.ReadWriter) error {
	sent, received, done := make([]byte, 16<<10), make([]byte, 16<<10), make(chan error, 1)
	_, _ = rand.Read(sent)
	go func() {
		_, err := stream.Write(sent)
		if err == nil {
			_, err = io.ReadFull(stream, received)
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil && !bytes.Equal(sent, received) {
			return errors.New("the bytes came back changed")
		}
		return err
	case <-time.After(lab.Patience):
		return os.ErrDeadlineExceeded
	}
}

func auditedSources(t *testing.T, node *rig.Node) (sources []string) {
	t.Helper()
	log, err := os.ReadFile(node.Path(auditLog))
	lab.Check(t, err)
	for line := range strings.Lines(string(log)) {
		var event struct{ SourceIPs []string }
		// The last line may be half written.
		if json.Unmarshal([]byte(line), &event) == nil {
			sources = append(sources, event.SourceIPs...)
		}
	}
	return sources
}
