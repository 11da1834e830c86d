package balancer

import (
	"io"
	"net"
	"testing"
	"time"
)

func everyFlow(Flow) bool { return true }

func watchClosed(r *rig) func() Closed {
	closed := make(chan Closed, 16)
	r.WatchClosed(func(c Closed) { closed <- c })
	return func() Closed {
		r.t.Helper()
		select {
		case c := <-closed:
			return c
		case <-time.After(testTimeout):
			r.t.Fatal("no connection was reported")
			return Closed{}
		}
	}
}

func TestAClosedConnectionSaysWhoEndedItAndWhy(t *testing.T) {
	t.Parallel()
	finish := func(first, second *net.TCPConn) {
		_ = first.CloseWrite()
		_, _ = io.Copy(io.Discard, second)
		_ = second.Close()
	}
	for name, c := range map[string]struct {
		end    func(r *rig, client, backend *net.TCPConn)
		by     Party
		reason string
	}{
		"the client closes":  {func(_ *rig, client, backend *net.TCPConn) { finish(client, backend) }, ByClient, "closed"},
		"the backend closes": {func(_ *rig, client, backend *net.TCPConn) { finish(backend, client) }, ByBackend, "closed"},
		"the client resets":  {func(_ *rig, client, _ *net.TCPConn) { abort(client) }, ByClient, "reset"},
		"the backend resets": {func(_ *rig, _, backend *net.TCPConn) { abort(backend) }, ByBackend, "reset"},
		"a drain":            {func(r *rig, _, _ *net.TCPConn) { r.ResetBecause("drained", everyFlow) }, ByBalancer, "drained"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, client, backend := pair(t, nil)
			next := watchClosed(r)
			const bulk = 3 << 20
			must(client.Write([]byte("hello")))
			expect(t, backend, "hello")
			go func() { _, _ = backend.Write(make([]byte, bulk)) }()
			read(t, client, bulk)
			want := Connection{Flow: r.Flows()[0], Source: addressOf(backend.RemoteAddr()), BytesSent: 5, BytesReceived: bulk}
			open := r.Connections(everyFlow)[0]
			if want.Age = open.Age; open != want || open.Age <= 0 || open.Client != addressOf(client.LocalAddr()) {
				t.Errorf("while open: %+v, want %+v", open, want)
			}
			c.end(r, client, backend)
			got := next()
			if want.Age = max(got.Age, open.Age); got != (Closed{want, c.by, c.reason}) {
				t.Errorf("got %+v, want %+v, by the %s, %s", got, want, c.by, c.reason)
			}
		})
	}
}

func TestRefusedAndIdleClientsAreReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil, Backend{Address: serve(t, echo).Address})
	service := serviceAt(r.address)
	service.MaxConnections = 1
	r.configure(service)
	next := watchClosed(r)
	expectEcho(t, r.dial())
	if refused, err := net.Dial("tcp", r.address.String()); err == nil {
		defer refused.Close()
	}
	if got := next(); got.By != ByBalancer || got.Reason != "max-connections" || got.Backend.IsValid() || !got.Client.IsValid() {
		t.Errorf("the refused client: %+v", got)
	}
	r.Reset(everyFlow)
	next()
	service.IdleTimeout = 20 * time.Millisecond
	r.configure(service)
	r.dial()
	if got := next(); got.By != ByBalancer || got.Reason != "idle-timeout" {
		t.Errorf("the idle client: %+v", got)
	}
}

func TestASilentClientIsReportedAsATimeout(t *testing.T) {
	t.Parallel()
	r, client, backend := pair(t, func(s *setup) { s.deadPeer, s.inspect = time.Second, 100*time.Millisecond })
	next := watchClosed(r)
	powerOff(client)
	must(backend.Write([]byte("anybody there?")))
	if got := next(); got.By != ByClient || got.Reason != "timeout" {
		t.Errorf("got %+v", got)
	}
}
