package steer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/google/nftables"

	"github.com/cpvip/cpvip/internal/nftable"
	"github.com/cpvip/cpvip/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const privatePort = 7642

// steered tells by connecting, since nothing else listens.
func steered(address netip.Addr, port uint16) bool {
	conn, err := net.Dial("tcp", netip.AddrPortFrom(address, port).String())
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func listen(t *testing.T, addresses []netip.Addr) (listeners []*net.TCPListener) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	for _, address := range addresses {
		listener, err := config.Listen(t.Context(), "tcp", netip.AddrPortFrom(address, privatePort).String())
		lab.Check(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		listeners = append(listeners, listener.(*net.TCPListener))
	}
	return listeners
}

func TestOnlyTheGivenPortsAreSteeredAndOnlyWhileOn(t *testing.T) {
	// The most that a config may ask for: 16 addresses, each with 256 ranges.
	addresses := []netip.Addr{netip.IPv6Loopback()}
	for i := range 15 {
		addresses = append(addresses, netip.AddrFrom4([4]byte{127, 200, 0, byte(200 + i)}))
	}
	sets := make([]PortSet, len(addresses))
	for i := range sets {
		sets[i].Add(65530, 65535)
		for service := range 255 {
			sets[i].Add(uint16(1+i+100*service), uint16(9+i+100*service))
		}
	}
	for _, method := range []string{"bpf", "nftables"} {
		t.Run(method, func(t *testing.T) {
			if method == "bpf" && lab.Rootless() {
				t.Skip("the kernel refuses BPF programs in a user namespace; run as root")
			}
			listeners := listen(t, addresses)
			engine, err := OpenNFTables(addresses, privatePort)
			if method == "bpf" {
				lab.Check(t, engine.Close())
				engine, err = OpenBPF(addresses, listeners)
			}
			lab.Check(t, err)
			defer engine.Close()
			lab.Check(t, engine.SetPorts(sets))
			for _, on := range []bool{false, true, false} {
				lab.Check(t, engine.Switch(on))
				for i, address := range addresses {
					for port, inside := range map[int]bool{1 + i: true, 9 + i: true, 10 + i: false, 100 + i: false, 25409 + i: true, 65529: false, 65535: true} {
						if got := steered(address, uint16(port)); got != (on && inside) {
							t.Errorf("switched on: %t; %s port %d is steered: %t", on, address, port, got)
						}
					}
				}
			}
		})
	}
}

func TestTableSurvivesAFlush(t *testing.T) {
	addresses := []netip.Addr{netip.MustParseAddr("127.200.0.1")}
	listen(t, addresses)
	var ports PortSet
	ports.Add(6443, 6443)
	for _, owner := range []bool{true, false} {
		t.Run(fmt.Sprint("the kernel has owner tables: ", owner), func(t *testing.T) {
			engine, err := openDNAT(addresses, privatePort, nftable.Name(privatePort), owner)
			lab.Check(t, err)
			lab.Check(t, engine.SetPorts([]PortSet{ports}))
			lab.Check(t, engine.Switch(true))

			var firewall nftables.Conn
			firewall.FlushRuleset()
			lab.Check(t, firewall.Flush())
			if got := steered(addresses[0], 6443); got != owner {
				t.Errorf("just after the flush it steers: %t", got)
			}
			if lab.Check(t, engine.Switch(true)); !steered(addresses[0], 6443) {
				t.Error("the next renewal did not restore it")
			}

			lab.Check(t, engine.Close())
			if tables, err := firewall.ListTables(); len(tables) > 0 || err != nil {
				t.Errorf("%d tables are left, %v", len(tables), err)
			}
		})
	}
}

func TestTableOutlivesTheProcessesOtherSockets(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	others.Go(func() {
		for ctx.Err() == nil {
			_, _ = new(nftables.Conn).ListTables()
		}
	})
	for range 100 {
		engine, err := OpenNFTables([]netip.Addr{netip.MustParseAddr("127.200.0.1")}, privatePort)
		lab.Check(t, err)
		lab.Check(t, errors.Join(engine.Switch(true), engine.Close()))
	}
}
