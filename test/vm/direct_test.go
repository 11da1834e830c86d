//go:build vm

package vm

import (
	"context"
	"errors"
	"flag"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
)

// direct is whether the apiserver's service has "forwarding: direct".
var direct bool

func init() {
	flag.Func("forwarding", "the `mode` of the cluster's service: relay (the default) or direct", func(mode string) error {
		if mode != "relay" && mode != "direct" {
			return errors.New("want relay or direct")
		}
		direct = mode == "direct"
		return nil
	})
}

// directService is the default service, which `cpvip init` leaves out, with one more key.
const directService = `
services:
  - name: kube-apiserver
    port: 6443
    forwarding: direct`

// forwardDirectly shows that each apiserver sees the client's own address, and that its connections
// outlive a handover. A subtest that gives up ends only itself, so the later stages still run.
func (c *cluster) forwardDirectly(t *testing.T) {
	if !direct {
		t.Skip("needs -forwarding direct")
	}
	c.fetchKubeconfig(t)
	first, next := c.holder(t), c.standby(t)
	streams := map[*node]*stream{}
	ctx := t.Context()

	t.Run("ClientAddress", func(t *testing.T) { c.reachEachAPIServer(ctx, t, streams) })
	t.Run("Handover", func(t *testing.T) { c.handOverStreams(t, next, streams) })
	// The next stage expects the first holder.
	t.Run("HandoverBack", func(t *testing.T) { c.handOverStreams(t, first, streams) })
}

// awaitDirect reports an error unless the holder comes to forward to every backend directly.
// Otherwise a stage could pass by falling back to the relay.
func (c *cluster) awaitDirect(t *testing.T, holder *node) {
	t.Helper()
	type backend struct{ Address, Forwarding string }
	var s struct {
		Services []struct {
			Forwarding string
			Backends   []backend
		}
	}
	allDirect := func() bool {
		s.Services = nil
		holder.readStatus(&s)
		if len(s.Services) != 1 || s.Services[0].Forwarding != "direct" {
			return false
		}
		for _, n := range c.controlPlane() {
			if !slices.Contains(s.Services[0].Backends, backend{n.address() + ":6443", "direct"}) {
				return false
			}
		}
		return true
	}
	if !within(t, 30*c.second, holder.name+" forwards to every backend directly", allDirect) {
		output, _ := holder.try("cpvip status")
		t.Logf("%+v\n%s", s.Services, output)
	}
}

// reachEachAPIServer opens streams until it has put one for each apiserver in streams.
// Each must arrive from the client's own address and port.
func (c *cluster) reachEachAPIServer(ctx context.Context, t *testing.T, streams map[*node]*stream) {
	// Even a random choice is unlikely to miss a backend so often.
	const attempts = 30
	nodes, transport := c.controlPlane(), c.apiClient(t).Transport.(*http.Transport)
	for range attempts {
		s := c.openStream(ctx, t, transport)
		i := slices.IndexFunc(nodes, func(n *node) bool { return slices.Contains(n.apiserverClients(t), s.source()) })
		if i < 0 {
			for _, n := range nodes {
				t.Logf("%s:\n%s", n.name, n.sh(t, listAPISockets))
			}
			t.Fatalf("no apiserver has a connection from %s", s.source())
		}
		t.Logf("the apiserver of %s sees %s", nodes[i].name, s.source())
		// The spare streams stay open, so that leastconn turns to the other backends.
		streams[nodes[i]] = s
		if len(streams) == len(nodes) {
			return
		}
	}
	t.Errorf("%d connections reached only %d of %d apiservers", attempts, len(streams), len(nodes))
}

const listAPISockets = "ss --no-header --tcp --numeric --processes state established sport = :6443"

// apiserverClients returns the peers of the apiserver's sockets. The relay's sockets have the same port.
func (n *node) apiserverClients(t *testing.T) (clients []netip.AddrPort) {
	t.Helper()
	for line := range strings.Lines(n.sh(t, listAPISockets)) {
		// Two queues, the local address, the peer, and the process.
		if fields := strings.Fields(line); len(fields) > 4 && strings.Contains(fields[4], `"kube-apiserver"`) {
			peer, err := netip.ParseAddrPort(fields[3])
			lab.Check(t, err)
			clients = append(clients, netip.AddrPortFrom(peer.Addr().Unmap(), peer.Port()))
		}
	}
	return clients
}

// handOverStreams moves the VIP to a node, and sees that the streams live through it.
func (c *cluster) handOverStreams(t *testing.T, to *node, streams map[*node]*stream) {
	if c.holder(t) == to {
		t.Fatalf("%s has the VIP already", to.name)
	}
	t.Log(to.sh(t, "cpvip handover "+to.name))
	if holder := c.holder(t); holder != to {
		t.Fatalf("the VIP is on %s, not %s", holder.name, to.name)
	}
	if len(streams) == 0 {
		t.Error("there is no stream to follow")
	}
	for n, s := range streams {
		if !s.check(t, "the stream to "+n.name+" has lived through the handover") {
			delete(streams, n)
		}
	}
	c.awaitHealthy(t)
}

// stream is a watch on an HTTP/2 connection that is never made again.
type stream struct {
	client
	api   *http.Client
	ended atomic.Pointer[error]
}

// openStream returns a stream that works. It lasts as long as ctx.
func (c *cluster) openStream(ctx context.Context, t *testing.T, template *http.Transport) *stream {
	transport := template.Clone()
	s := &stream{client: client{second: c.second}, api: &http.Client{Transport: transport}}
	// The first write and the watch would each dial.
	transport.MaxConnsPerHost = 1
	transport.DialContext = func(dialing context.Context, network, address string) (net.Conn, error) {
		if s.watchConn.Load() != nil {
			return nil, errors.New("the stream's connection is lost")
		}
		conn, err := c.lan.dial(dialing, network, address)
		if err == nil {
			s.watchConn.Store(&conn)
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	go func() {
		err := s.watch(ctx, s.api, new(string))
		s.ended.Store(&err)
	}()
	if !s.check(t, "a new stream works") {
		t.FailNow()
	}
	return s
}

func (s *stream) source() netip.AddrPort {
	return netip.MustParseAddrPort((*s.watchConn.Load()).LocalAddr().String())
}

// check writes on the stream's own connection, and waits for its watch to show that.
// The watch alone would prove little, since its events do not pass through the holder.
func (s *stream) check(t *testing.T, what string) bool {
	t.Helper()
	now, written := time.Now().UnixMilli(), false
	inTime := within(t, 30*s.second, what, func() bool {
		if !written {
			ctx, cancel := context.WithTimeout(t.Context(), 10*s.second)
			defer cancel()
			err := write(ctx, s.api, now)
			if written = err == nil; !written {
				t.Log("stream:", err)
			}
		}
		if ended := s.ended.Load(); ended != nil {
			t.Errorf("want that %s, but its watch ended: %v", what, *ended)
			return true
		}
		return written && s.seen.Load() >= now
	})
	return inTime && s.ended.Load() == nil
}
