//go:build vm

package vm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
)

const (
	configMaps = "https://" + vip + ":6443/api/v1/namespaces/default/configmaps"
	// maxRetries is client-go's. Like it, the client waits a second before each.
	maxRetries = 10
)

// clock is the ConfigMap that the client writes and watches.
type clock struct {
	Metadata struct{ ResourceVersion string }
	Data     struct {
		Time int64 `json:",string"`
	}
}

// client writes the time to a ConfigMap through the VIP, and watches it on a
// second connection. It runs on the host, and scales its timeouts to the guests' clocks.
type client struct {
	second        time.Duration
	written, seen atomic.Int64
	watches       atomic.Int64
	watchConn     atomic.Pointer[net.Conn]
	// mayFail is set while no node could serve.
	mayFail atomic.Bool

	// Only the writer uses these until it has stopped.
	writes, retried int
	longestWrite    time.Duration
}

// withClient runs a stage beside a client, none of whose writes may fail after
// its retries. Before and after the stage, its watch must show a new write.
func withClient(stage func(*cluster, *testing.T)) func(*cluster, *testing.T) {
	return func(c *cluster, t *testing.T) {
		c.fetchKubeconfig(t)
		cl := &client{second: c.second}
		c.client = cl
		writer, watcher := c.apiClient(t), c.apiClient(t)
		writer.Timeout = 10 * c.second
		watcher.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := c.lan.dial(ctx, network, address)
			if err == nil {
				cl.watchConn.Store(&conn)
			}
			return conn, err
		}

		var running sync.WaitGroup
		running.Go(func() { cl.keepWriting(t.Context(), t, writer) })
		running.Go(func() { cl.keepWatching(t.Context(), t, watcher) })
		t.Cleanup(func() {
			running.Wait()
			t.Logf("client: %d watches; %d writes, %d retried; the longest took %.1f s of the guests' time",
				cl.watches.Load(), cl.writes, cl.retried, float64(cl.longestWrite)/float64(c.second))
		})

		cl.awaitWatchedWrite(t)
		stage(c, t)
		cl.awaitWatchedWrite(t)
	}
}

func (cl *client) awaitWatchedWrite(t *testing.T) {
	t.Helper()
	start := time.Now().UnixMilli()
	shown := func() bool { return cl.seen.Load() >= start }
	eventually(t, "the client has written", func() bool { return cl.written.Load() >= start })
	// A watch that was left hanging is an error, but need not cost the later stages.
	if !within(t, 60*cl.second, "the watch has shown a new write", shown) {
		cl.dropWatch()
		eventually(t, "a new watch has shown the write", shown)
	}
}

// dropWatch closes the watch's connection, as a real client does when its pings go unanswered.
func (cl *client) dropWatch() {
	if conn := cl.watchConn.Load(); conn != nil {
		_ = (*conn).Close()
	}
}

func (cl *client) keepWriting(ctx context.Context, t *testing.T, api *http.Client) {
	for ; ctx.Err() == nil; time.Sleep(cl.second) {
		start := time.Now()
		err := write(ctx, api, start.UnixMilli())
		retries := 0
		for ; err != nil && ctx.Err() == nil && retries < maxRetries; retries++ {
			t.Log("client:", err)
			time.Sleep(cl.second)
			err = write(ctx, api, start.UnixMilli())
		}
		if ctx.Err() != nil {
			return
		}
		cl.writes++
		cl.retried += min(retries, 1)
		cl.longestWrite = max(cl.longestWrite, time.Since(start))
		if err != nil {
			if !cl.mayFail.Load() {
				t.Errorf("client: a write failed after %d retries: %v", retries, err)
			}
			continue
		}
		cl.written.Store(start.UnixMilli())
	}
}

// write creates or changes the ConfigMap.
func write(ctx context.Context, api *http.Client, now int64) error {
	body := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "clock"}, "data": {"time": "%d"}}`, now)
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, configMaps+"/clock?fieldManager=client", strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	response, err := api.Do(request)
	if err != nil {
		// A retry must not wait on a dead connection.
		api.CloseIdleConnections()
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", response.Status, reply)
	}
	return err
}

func (cl *client) keepWatching(ctx context.Context, t *testing.T, api *http.Client) {
	for version := ""; ctx.Err() == nil; time.Sleep(cl.second) {
		cl.watches.Add(1)
		if err := cl.watch(ctx, api, &version); ctx.Err() == nil {
			t.Log("client: the watch ended:", err)
		}
	}
}

// watch follows the ConfigMap from a version, which it keeps up to date.
func (cl *client) watch(ctx context.Context, api *http.Client, version *string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		configMaps+"?watch=true&fieldSelector=metadata.name%3Dclock&resourceVersion="+*version, nil)
	if err != nil {
		return err
	}
	response, err := api.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string
			Object clock
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		// After an error, such as a version that is too old, this is empty, and the next watch starts anew.
		*version = event.Object.Metadata.ResourceVersion
		if *version == "" {
			return fmt.Errorf("%s, with an event of type %q", response.Status, event.Type)
		}
		cl.seen.Store(event.Object.Data.Time)
	}
}

// apiClient is the cluster's administrator. It sends no HTTP/2 pings or TCP
// keepalives, so its watch notices a dead node only if cpvip resets the connection.
func (c *cluster) apiClient(t *testing.T) *http.Client {
	field := func(path string) []byte {
		value, err := base64.StdEncoding.DecodeString(c.kubectl(t, "config", "view", "--raw", "-o", "jsonpath={"+path+"}"))
		lab.Check(t, err)
		return value
	}
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM(field(".clusters[0].cluster.certificate-authority-data"))
	certificate, err := tls.X509KeyPair(field(".users[0].user.client-certificate-data"), field(".users[0].user.client-key-data"))
	lab.Check(t, err)
	transport := &http.Transport{
		DialContext: c.lan.dial, ForceAttemptHTTP2: true,
		TLSClientConfig: &tls.Config{RootCAs: authority, Certificates: []tls.Certificate{certificate}},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (c *cluster) kubeconfig() string { return filepath.Join(c.folder, "admin.conf") }

func (c *cluster) fetchKubeconfig(t *testing.T) {
	config := c.running()[0].sh(t, "cat /etc/kubernetes/admin.conf")
	lab.RequirePhrases(t, config, "server: https://"+vip+":6443")
	lab.Check(t, os.WriteFile(c.kubeconfig(), []byte(config), 0o600))
}

// tryKubectl runs kubectl on the host, which is quicker than in a guest.
func (c *cluster) tryKubectl(args ...string) (string, error) {
	var output []byte
	err := c.lan.enter(func() (err error) {
		kubectl := exec.Command("kubectl", append([]string{
			"--kubeconfig", c.kubeconfig(), "--cache-dir", filepath.Join(c.folder, "kubectl"), "--request-timeout", "1m",
		}, args...)...)
		kubectl.Env = append(os.Environ(), "NO_PROXY=*")
		output, err = kubectl.CombinedOutput()
		return err
	})
	return strings.TrimSpace(string(output)), err
}

func (c *cluster) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := c.tryKubectl(args...)
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", args, err, output)
	}
	return output
}
