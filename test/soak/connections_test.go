//go:build soak

package soak

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

var connections = flag.Int64("connections", 1_000_000, "how many connections the soak makes")

const (
	soakClients  = 16
	soakBulk     = 256 << 10
	soakEndpoint = "192.0.2.100:7000"
)

func soakConfig(reloads int) string {
	return fmt.Sprintf(`vip: 192.0.2.100
peers: [192.0.2.11]
secret: %s
log: {level: error}
services:
  - name: echo
    port: 7000
    backends: ["192.0.2.30:7000", "192.0.2.30:7001", {address: "192.0.2.30:7002", weight: %d}]
    balance: %s
    check: {type: tcp, interval: 200ms}
  - {name: passing%[4]d, address: 192.0.2.11, port: %[4]d, backends: ["192.0.2.30:7000"]}
`, rig.Secret, 1+reloads%4, []string{"leastconn", "roundrobin", "source"}[reloads%3], 8000+reloads%1000)
}

func TestMillionConnectionsWithFlappingBackendsAndReloads(t *testing.T) {
	c := rig.New(t, rig.Options{Nodes: 1, NoAPIServers: true, Config: soakConfig(0)})
	node, server := c.Nodes[0], c.LAN.Host("server", "192.0.2.30")
	var listeners []net.Listener
	for i := range 3 {
		listeners = append(listeners, server.Serve(fmt.Sprint(":", 7000+i), lab.Echo))
	}
	// At this rate, closed connections would use up the ports.
	for _, h := range []*lab.Host{c.Client, node.Host, server} {
		h.Sysctl("net/ipv4/tcp_max_tw_buckets", "0")
	}
	c.Start()

	var flaps, reloads int
	disturb := func() {
		i := flaps % len(listeners)
		_ = listeners[i].Close()
		reloads++
		node.WriteConfig(soakConfig(reloads))
		node.Daemon.Signal(syscall.SIGHUP)
		time.Sleep(700 * time.Millisecond)
		listeners[i] = server.Serve(fmt.Sprint(":", 7000+i), lab.Echo)
		flaps++
		time.Sleep(300 * time.Millisecond)
	}

	callWhile(t, c, disturb)
	if s := node.Status(); s.Counters.SplicedBytes == 0 || s.Config.ReloadError != "" || s.Services[1].Port != fmt.Sprint(8000+reloads%1000) {
		t.Errorf("bulk flows or reloads had no effect: %+v", s)
	}
}

// callWhile makes all the connections while it repeats disturb, and fails the test if the first node leaks.
func callWhile(t *testing.T, c *rig.Cluster, disturb func()) {
	node := c.Nodes[0]
	// The first tenth warms the daemon up; the others must end as it did.
	const parts = 10
	var usages []lab.Usage
	var made atomic.Int64
	for part := range int64(parts) {
		done := callUntil(t, c.Client, &made, (part+1)**connections/parts)
		for !done.Load() {
			disturb()
		}
		if t.Failed() {
			t.FailNow()
		}
		node.AwaitStatus("no connection is left", func(s status.Status) bool { return s.Services[0].Connections == 0 })
		time.Sleep(1500 * time.Millisecond) // for the pipes to be closed
		usages = append(usages, node.Daemon.Usage())
		t.Logf("%d connections: %+v", made.Load(), usages[part])
	}

	first := usages[0]
	lab.Eventually(t, "the descriptors are as at first", func() bool { return node.Daemon.Usage().Descriptors <= first.Descriptors })
	// The collector's cycle moves the resident size about; a leak of 8 bytes a connection would exceed this.
	const slack = 5 << 20
	if least := slices.MinFunc(usages[parts-3:], func(a, b lab.Usage) int { return a.Resident - b.Resident }); least.Resident > first.Resident+slack {
		t.Errorf("memory grew from %d to %d bytes", first.Resident, least.Resident)
	}
}

// callUntil makes connections in the background until made reaches goal, or one fails.
func callUntil(t *testing.T, from *lab.Host, made *atomic.Int64, goal int64) (done *atomic.Bool) {
	done = new(atomic.Bool)
	var clients sync.WaitGroup
	for range soakClients {
		clients.Go(func() {
			err := from.Do(func() (err error) {
				for err == nil && made.Load() < goal && !t.Failed() {
					err = call(made.Add(1))
				}
				return err
			})
			if err != nil {
				t.Errorf("after %d connections: %v", made.Load(), err)
			}
		})
	}
	go func() {
		clients.Wait()
		done.Store(true)
	}()
	return done
}

// call has bytes of its own echoed. It opens as TLS does, so no backend's
// going may cost it anything.
func call(number int64) error {
	c, err := net.DialTimeout("tcp", soakEndpoint, lab.Patience)
	if err != nil {
		return err
	}
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(lab.Patience))
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(number))
	random := rand.NewChaCha8(seed)
	hello, body := make([]byte, 5+4+200), make([]byte, 1+random.Uint64()%1000)
	if number%200 == 0 {
		body = make([]byte, soakBulk)
	}
	_, _ = random.Read(hello)
	_, _ = random.Read(body)
	copy(hello, []byte{22, 3, 1, 0, 4 + 200, 1, 0, 0, 200})
	for _, message := range [][]byte{hello, body} {
		// A failure to write shows in the read.
		if len(message) < soakBulk {
			_, _ = c.Write(message)
		} else {
			go func() { _, _ = c.Write(message) }()
		}
		echoed := make([]byte, len(message))
		if _, err := io.ReadFull(c, echoed); err != nil {
			return err
		}
		if !bytes.Equal(echoed, message) {
			return fmt.Errorf("%d bytes came back changed", len(message))
		}
	}
	return nil
}
