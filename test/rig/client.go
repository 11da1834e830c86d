package rig

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/test/lab"
)

// Endpoint returns the first VIP with the apiservers' port.
func (c *Cluster) Endpoint() string { return netip.AddrPortFrom(c.VIPs[0], Port).String() }

// requestTimeout outlasts the few seconds for which cpvip holds a client.
const requestTimeout = 10 * time.Second

// Get asks for https://target on a new connection, with full certificate checks,
// and returns the body of a 200 answer: on most paths, the apiserver's node name.
func (c *Cluster) Get(from *lab.Host, target string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return c.GetContext(ctx, from, target)
}

// GetContext is [Cluster.Get] with a context.
func (c *Cluster) GetContext(ctx context.Context, from *lab.Host, target string) (string, error) {
	body, err := c.open(ctx, from, target)
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}

func (c *Cluster) open(ctx context.Context, from *lab.Host, target string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+target, nil)
	if err != nil {
		return nil, err
	}
	response, err := from.HTTPClient(c.CA.TLSConfig()).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("%s answered %s", target, response.Status)
	}
	return response.Body, nil
}

// AwaitServing waits until the client gets an answer through the VIP.
func (c *Cluster) AwaitServing() {
	c.t.Helper()
	c.AwaitServingAt(c.Client, c.Endpoint())
}

// AwaitServingAt waits until a host gets an answer from an address.
func (c *Cluster) AwaitServingAt(from *lab.Host, address string) {
	c.t.Helper()
	lab.Eventually(c.t, address+" serves "+from.Name, func() bool { return c.Try(from, address) == nil })
}

// Try makes one request, and gives up on it after 2 s.
func (c *Cluster) Try(from *lab.Host, address string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_, err := c.GetContext(ctx, from, address)
	return err
}

// Spread makes requests one after another, none of which may fail, and counts
// them by the node that answered.
func (c *Cluster) Spread(from *lab.Host, target string, requests int) map[string]int {
	c.t.Helper()
	counts := map[string]int{}
	for i := range requests {
		name, err := c.Get(from, target)
		if err != nil {
			c.t.Fatalf("request %d of %d from %s: %v", i+1, requests, from, err)
		}
		counts[name]++
	}
	return counts
}

// Watch is an idle client, like that of "kubectl get --watch".
type Watch struct {
	// Backend is the name of the node that serves it.
	Backend string
	// Lines receives what [lab.APIServer.Emit] sends.
	Lines <-chan string
	// Close ends the watch from the client's side.
	Close func()

	ended   chan struct{}
	endedAt time.Time
	err     error
}

// OpenWatch opens a watch on a connection of its own, until the test ends.
func (c *Cluster) OpenWatch(from *lab.Host, address string) *Watch {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	c.t.Cleanup(cancel)
	defer time.AfterFunc(lab.Patience, cancel).Stop()
	body, err := c.open(ctx, from, address+"/watch")
	if err != nil {
		c.t.Fatalf("open a watch from %s: %v", from, err)
	}
	scanner := bufio.NewScanner(body)
	if !scanner.Scan() {
		c.t.Fatalf("a watch from %s ended at once: %v", from, scanner.Err())
	}
	lines := make(chan string, 64)
	w := &Watch{Backend: scanner.Text(), Lines: lines, Close: cancel, ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		defer body.Close()
		for scanner.Scan() {
			select {
			case lines <- scanner.Text():
			default: // Nobody is reading them.
			}
		}
		w.endedAt, w.err = time.Now(), scanner.Err()
	}()
	return w
}

// OpenWatchOn opens a watch through the VIP that a chosen node's apiserver serves.
func (c *Cluster) OpenWatchOn(backend *Node, from *lab.Host) *Watch {
	c.t.Helper()
	for range 100 {
		watch := c.OpenWatch(from, c.Endpoint())
		if watch.Backend == backend.Name {
			return watch
		}
		// It stays open meanwhile, so that the balancer prefers another backend.
		defer watch.Close()
	}
	c.t.Fatalf("no watch from %s goes to %s", from, backend)
	return nil
}

// OpenDoomedWatch opens a watch through the VIP that ends when the holder dies.
func (c *Cluster) OpenDoomedWatch(holder *Node, from *lab.Host) *Watch {
	c.t.Helper()
	if Direct {
		return c.OpenWatchOn(holder, from)
	}
	return c.OpenWatch(from, c.Endpoint())
}

// Open reports whether the client still believes in its connection.
func (w *Watch) Open() bool { return w.EndedAt().IsZero() }

// EndedAt returns when the watch ended, or the zero time.
func (w *Watch) EndedAt() time.Time {
	select {
	case <-w.ended:
		return w.endedAt
	default:
		return time.Time{}
	}
}

// Err returns what ended the watch, such as ECONNRESET; nil if it is open or
// the server finished it.
func (w *Watch) Err() error {
	if w.Open() {
		return nil
	}
	return w.err
}
