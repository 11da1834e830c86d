package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// overloaded is a cluster of two whose VIP also leads to a bare TCP server on a host of its own.
type overloaded struct {
	*rig.Cluster
	t      *testing.T
	holder *rig.Node
	server *lab.Host
}

const (
	overloadedService  = 1
	overloadedEndpoint = "192.0.2.100:7000"
)

func startOverloaded(t *testing.T, check string, serve func(net.Conn), options ...lab.Option) *overloaded {
	o := &overloaded{t: t, Cluster: rig.New(t, rig.Options{Nodes: 2, Extra: fmt.Sprintf(`services:
  - {name: api, port: 6443}
  - {name: bare, port: 7000, backends: [192.0.2.30], check: {type: %s}}
`, check)})}
	o.server = o.LAN.Host("server", "192.0.2.30")
	o.server.Serve(":7000", serve)
	o.Start(options...)
	o.holder = o.AwaitHolder()
	o.holder.AwaitStatus("every backend is ready", func(s status.Status) bool { return rig.CountBackends(s, status.BackendReady) == 3 })
	o.ForbidMoves()
	return o
}

// open returns a client that has had a byte relayed each way, or nil if it was reset.
func (o *overloaded) open() net.Conn {
	o.t.Helper()
	c, err := o.Client.Dial("tcp", overloadedEndpoint)
	if err == nil {
		o.t.Cleanup(func() { _ = c.Close() })
		_ = c.SetDeadline(time.Now().Add(4 * lab.Patience))
		if _, err = c.Write([]byte{0}); err == nil {
			_, err = c.Read([]byte{0})
		}
	}
	if errors.Is(err, syscall.ECONNRESET) {
		return nil
	}
	if err != nil {
		o.t.Fatalf("a client was neither served nor reset: %v", err)
	}
	return c
}

// requireCalm checks that the daemon does not spin, and that its checks still notice a change.
func (o *overloaded) requireCalm() {
	o.t.Helper()
	began, before := time.Now(), o.holder.Daemon.Usage().CPU
	for _, step := range []struct {
		answer lab.Readiness
		state  status.BackendState
	}{{lab.EtcdFailed, status.BackendUnready}, {lab.Ready, status.BackendReady}} {
		o.Nodes[0].API.SetReadiness(step.answer)
		o.holder.AwaitBackend(o.Nodes[0].APIAddress(), step.state)
	}
	if used, passed := o.holder.Daemon.Usage().CPU-before, time.Since(began); used > passed/2 {
		o.t.Errorf("the daemon used %v of CPU in %v", used, passed)
	}
	if s := o.Others(o.holder)[0].Status(); s.Holder != o.holder.Name || s.Counters.Transitions != 0 {
		o.t.Errorf("the standby sees %q as the holder, after %d transitions of its own", s.Holder, s.Counters.Transitions)
	}
}

func TestClientsBeyondTheDescriptorLimitAreRefused(t *testing.T) {
	t.Parallel()
	const limit, clients = 400, 500
	o := startOverloaded(t, "tcp", lab.Echo, lab.MaxFiles(limit))
	var served []net.Conn
	for range clients {
		if c := o.open(); c != nil {
			served = append(served, c)
		}
	}
	s := o.holder.Status().Services[overloadedService]
	if len(served) < limit/4 || len(served) != s.MaxConnections || s.Refused["descriptors"] != uint64(clients-len(served)) {
		t.Fatalf("served %d of %d, and status says %+v", len(served), clients, s)
	}
	o.holder.AwaitWarning("connection-limit")
	o.requireCalm()

	// No descriptors are left for a pipe either.
	sent, got := make([]byte, 8<<20), make([]byte, 8<<20)
	_, _ = rand.Read(sent)
	go func() { _, _ = served[0].Write(sent) }()
	if _, err := io.ReadFull(served[0], got); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("bulk bytes did not come back intact: %v", err)
	}
	if spliced := o.holder.Status().Counters.SplicedBytes; spliced != 0 {
		t.Errorf("%d bytes were spliced", spliced)
	}

	_ = served[0].Close()
	lab.Eventually(t, "the freed place is given to a new client", func() bool { return o.open() != nil })
}

func TestThousandsOfClientsThatNeverRead(t *testing.T) {
	t.Parallel()
	const (
		clients = 5000
		// perClient is what a stalled flow may keep, and the connection itself.
		perClient = 17 << 10
	)
	flood := make(chan struct{})
	endless := make([]byte, 64<<10)
	o := startOverloaded(t, "none", func(c net.Conn) {
		_, err := io.CopyN(struct{ io.Writer }{c}, struct{ io.Reader }{c}, 1)
		select {
		case <-flood:
		case <-t.Context().Done():
		}
		for err == nil {
			_, err = c.Write(endless)
		}
	})
	// Small socket buffers spare the machine: all hosts share one kernel's memory.
	for host, receive := range map[*lab.Host]string{o.Client: "4096", o.server: "4096", o.holder.Host: "49152"} {
		host.Sysctl("net/ipv4/tcp_rmem", "4096 "+receive+" "+receive)
		host.Sysctl("net/ipv4/tcp_wmem", "4096 4096 4096")
	}
	before := o.heap()
	for range clients {
		if o.open() == nil {
			t.Fatalf("a client was refused; this test needs ulimit -Hn to be %d or more", 3*clients)
		}
	}
	close(flood)
	var last uint64
	lab.Within(t, 4*lab.Patience, "every flow has stalled", func() bool {
		time.Sleep(time.Second)
		relayed := o.holder.Status().Services[overloadedService].Backends[0].BytesReceived
		stalled := relayed == last && relayed > clients<<10
		last = relayed
		return stalled
	})
	if grown := o.heap() - before; grown > clients*perClient {
		t.Errorf("the heap grew by %d bytes for each client", grown/clients)
	}
	if extra := o.holder.Daemon.Usage().Descriptors - 2*clients; extra > 200 {
		t.Errorf("the daemon holds %d descriptors besides two for each client", extra)
	}
	o.requireCalm()
	o.AwaitServing()
}

// heap is what the holder's daemon has allocated. Its resident size would also count the race detector's.
func (o *overloaded) heap() int {
	o.t.Helper()
	return o.holder.Metric("go_memstats_heap_alloc_bytes")
}

func TestElectionHasAProcessorBesidesThoseThatRelay(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1})
	c.Start(lab.Env("GOMAXPROCS=3"))
	if n := c.Nodes[0].Metric("go_sched_gomaxprocs_threads"); n != 4 {
		t.Errorf("given 3 cores, the daemon has %d processors", n)
	}
}

func TestRunningOutOfSourcePortsIsSurvivedAndReported(t *testing.T) {
	t.Parallel()
	const ports = 40
	o := startOverloaded(t, "none", lab.Echo)
	o.holder.Sysctl("net/ipv4/ip_local_port_range", fmt.Sprint(20000, 20000+ports-1))
	var served []net.Conn
	for c := o.open(); c != nil; c = o.open() {
		served = append(served, c)
	}
	s := o.holder.Status().Services[overloadedService]
	// Gossip may hold a port or two.
	if len(served) < ports/2 || len(served) > ports || s.Refused["source-ports"] != 1 || s.Backends[0].ConnectFailures != 0 {
		t.Errorf("served %d clients from %d ports, and status says %+v", len(served), ports, s)
	}
	o.holder.AwaitWarning("source-ports-exhausted")
	o.AwaitServing() // other backends have the same ports to themselves

	_ = served[0].(*net.TCPConn).SetLinger(0)
	_ = served[0].Close()
	if o.open() == nil {
		t.Error("the freed port went unused")
	}
}
