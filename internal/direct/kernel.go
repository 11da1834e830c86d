// Package direct is the kernel's part of direct forwarding. The holder sends each packet of a client on
// to a backend's node, and changes only its MAC address. That node answers the client itself, from the VIP.
//
// The package decides nothing. Its user says what should be, with [Kernel.Apply], and reads what happened.
// docs/forwarding-internals.md explains the programs in bpf/.
package direct

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

// The limits of a State. They are those of bpf/maps.h.
const (
	MaxEndpoints = 64
	MaxNodes     = 64
	MaxChoices   = 64
	maxVIPs      = 16
	// MaxFlows is how many flows one node's servers may have. The table has room for more, which are still opening.
	MaxFlows = 100_000
)

const (
	// Lifetime is how long the programs work after an Apply. It is longer than the VIP's lease.
	Lifetime = 5 * time.Second
	// suspendedLifetime is the same for the lease during a restart.
	suspendedLifetime = 12 * time.Second
)

// The verdicts that give a packet to the host: through any later programs, or past them.
const (
	passOn   = -1
	passHere = 0
)

// Kernel is the loaded programs and their NAT rules. Its methods are safe for concurrent use.
type Kernel struct {
	objects   bpfObjects
	listeners []*net.TCPListener
	echoing   sync.WaitGroup
	// catcher attaches the program that gives probes to the listeners.
	catcher     *link.NetNsLink
	probeSerial atomic.Uint32

	mu       sync.Mutex
	nat      nat
	hooks    hooks
	settings bpfSettings
	tables   tables
	// inherited are the flows of the last program, until the first Apply.
	inherited []Flow
	// totals has each endpoint's counters as they were last read.
	totals [MaxEndpoints]bpfTotals
	// adopted is how many flows this process has added to each endpoint, less those that it has removed.
	adopted [MaxEndpoints]int
	// ended are the flows that this process has removed, until Closed returns them.
	ended []Closed
}

// Open loads the programs, which do nothing before Apply. privatePort is that of nftables steering,
// and also names the tables. inherited is from an earlier Flows, and may be nil.
func Open(privatePort uint16, inherited []Flow) (*Kernel, error) {
	k := &Kernel{nat: nat{port: privatePort}, inherited: inherited}
	k.settings = bpfSettings{Epoch: 1, Pass: passOn, PrivatePort: privatePort, FirstCheckPort: sock.FirstCheckPort, CheckMss: sock.CheckSegmentSize}
	k.probeSerial.Store(rand.Uint32())
	if err := Check(); err != nil {
		return nil, err
	}
	if err := loadBpfObjects(&k.objects, nil); err != nil {
		return nil, explain(err)
	}
	err := k.hooks.load(privatePort, k.objects.CpvipIngress, k.objects.CpvipEgress)
	if err == nil {
		err = k.listen()
	}
	if err != nil {
		k.release()
		return nil, err
	}
	return k, nil
}

// Check reports whether the kernel has what Open needs, and lets this process use it. It changes nothing.
func Check() error {
	const loopback = 1
	m, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.LRUHash, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	if err != nil {
		return explain(err)
	}
	_ = m.Close()
	if _, err := attached(loopback, ebpf.AttachTCXIngress); err != nil {
		return errors.New("the kernel has no tcx, which came with Linux 6.6")
	}
	return nil
}

func explain(err error) error {
	// The library blames only the memory limit for this, which misleads.
	if errors.Is(err, unix.EPERM) {
		return errors.New("it needs CAP_BPF and CAP_NET_ADMIN outside any user namespace, and a seccomp filter that allows bpf")
	}
	return fmt.Errorf("the kernel refuses its BPF program: %w", err)
}

// Close removes everything from the kernel. Flows go on without it, unless they are Doomed.
func (k *Kernel) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.release()
	return errors.Join(k.hooks.attach(nil), removeAll(k.hooks.leftovers), k.nat.close())
}

// Suspend is Close, but leaves the programs working until the next Kernel replaces them.
func (k *Kernel) Suspend() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	defer k.release()
	k.nat.suspend()
	if k.settings.ForwardUntil == k.settings.AliveUntil {
		k.settings.ForwardUntil = after(suspendedLifetime)
	}
	k.settings.AliveUntil = after(suspendedLifetime)
	return k.writeSettings()
}

func (k *Kernel) release() {
	for _, listener := range k.listeners {
		_ = listener.Close()
	}
	k.echoing.Wait()
	if k.catcher != nil {
		_ = k.catcher.Close()
	}
	_ = k.objects.Close()
}

func (k *Kernel) writeSettings() error { return k.objects.Settings.Put(uint32(0), &k.settings) }

// after returns a time on the programs' clock.
func after(d time.Duration) uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_COARSE, &now)
	return uint64(now.Nano() + int64(d))
}
