package vip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
	"github.com/cpvip/cpvip/internal/steer"
)

// Method is how the kernel is told to deliver a VIP's ports elsewhere.
type Method string

// The methods of steering.
const (
	// BPF is an sk_lookup program. It needs Linux 5.9 and CAP_BPF, and the
	// accepted socket shows the address and port that the client asked for.
	BPF Method = "bpf"
	// NFTables is DNAT to a fixed port, which a firewall sees. What the client
	// asked for is the accepted socket's SO_ORIGINAL_DST.
	NFTables Method = "nftables"
)

// Ports is a range of ports on one VIP, with both ends included.
type Ports struct {
	Address     netip.Addr
	First, Last uint16
}

// Steering delivers connections for ports on the VIPs to private listeners,
// so that another program can still bind those ports. It starts switched off,
// and its methods are safe for concurrent use.
type Steering struct {
	addresses []netip.Addr
	listeners []*net.TCPListener

	mu     sync.Mutex
	engine steer.Engine
}

// OpenSteering loads a method into the kernel. Only NFTables uses privatePort,
// on which it listens at each address; it also replaces the rules that a killed
// process left for that port, as one does before Linux 5.12.
func OpenSteering(method Method, addresses []netip.Addr, privatePort uint16) (*Steering, error) {
	s := &Steering{addresses: slices.Clone(addresses)}
	if err := s.open(method, privatePort); err != nil {
		return nil, errors.Join(fmt.Errorf("steering by %s: %w", method, err), s.Close())
	}
	return s, nil
}

func (s *Steering) open(method Method, privatePort uint16) error {
	for _, address := range s.addresses {
		at := netip.AddrPortFrom(address, privatePort)
		if method == BPF {
			at = netip.AddrPortFrom(netip.IPv6Loopback(), 0)
			if address.Is4() {
				at = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)
			}
		}
		listener, err := listenPrivately(at)
		if err != nil {
			return err
		}
		s.listeners = append(s.listeners, listener)
	}
	var err error
	switch method {
	case BPF:
		s.engine, err = steer.OpenBPF(s.addresses, s.listeners)
	case NFTables:
		s.engine, err = steer.OpenNFTables(s.addresses, privatePort)
	default:
		err = errors.New("there is no such method")
	}
	return err
}

// listenPrivately relies on the SO_REUSEADDR that Go sets: without it the
// accepted sockets would make the apiserver's bind fail.
func listenPrivately(at netip.AddrPort) (*net.TCPListener, error) {
	config := net.ListenConfig{Control: sock.Control(func(fd int) error {
		level, option := unix.SOL_IP, unix.IP_TRANSPARENT
		if at.Addr().Is6() {
			level, option = unix.SOL_IPV6, unix.IPV6_TRANSPARENT
		}
		// Transparent sockets can still send resets after the address is gone.
		return unix.SetsockoptInt(fd, level, option, 1)
	})}
	config.SetMultipathTCP(false) // sk_lookup can assign only plain TCP sockets
	listener, err := config.Listen(context.Background(), "tcp", at.String())
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("%w: stop the program that has that port, or choose another gossipPort", err)
	}
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

// Listeners returns where steered connections arrive: one for each address.
func (s *Steering) Listeners() []*net.TCPListener { return slices.Clone(s.listeners) }

// SetPorts replaces the ports that are steered.
func (s *Steering) SetPorts(ports []Ports) error {
	sets := make([]steer.PortSet, len(s.addresses))
	for _, span := range ports {
		i := slices.Index(s.addresses, span.Address)
		if i < 0 {
			return fmt.Errorf("%s is not one of the steered addresses", span.Address)
		}
		sets[i].Add(span.First, span.Last)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine.SetPorts(sets)
}

// Switch turns steering on or off. Turning it on again restores rules that
// were flushed, so call it with each renewal of the addresses.
func (s *Steering) Switch(on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine.Switch(on)
}

// Close unloads the steering and closes the listeners.
func (s *Steering) Close() error {
	var errs []error
	if s.engine != nil {
		errs = append(errs, s.engine.Close())
	}
	for _, listener := range s.listeners {
		errs = append(errs, listener.Close())
	}
	return errors.Join(errs...)
}
