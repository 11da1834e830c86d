package bfd

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

// The ports of RFC 5881 and 5883.
const (
	singleHopPort   = 3784
	multihopPort    = 4784
	firstSourcePort = 49152
	portTries       = 8
)

// Port returns the UDP port to which both ends send.
func (o Options) Port() uint16 {
	if o.Multihop {
		return multihopPort
	}
	return singleHopPort
}

type sockets struct {
	in, out  *net.UDPConn
	to       netip.AddrPort
	multihop bool
	// These are reused for each packet.
	payload, control []byte
}

// openSockets chooses a source port unless one is given.
func openSockets(o Options, sourcePort uint16) (sockets, uint16, error) {
	s := sockets{to: netip.AddrPortFrom(o.Remote, o.Port()), multihop: o.Multihop, payload: make([]byte, 256), control: make([]byte, unix.CmsgSpace(4))}
	// Connected to port 0, it gets all of this router's packets and no other's. So sessions share the port.
	dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(o.Local, o.Port())), Control: sock.Control(func(fd int) error {
		level, option := unix.IPPROTO_IP, unix.IP_RECVTTL
		if o.Local.Is6() {
			level, option = unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT
		}
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.SetsockoptInt(fd, level, option, 1))
	})}
	in, err := dialer.Dial("udp", netip.AddrPortFrom(o.Remote, 0).String())
	if err != nil {
		return s, 0, fmt.Errorf("open UDP port %d: %w", o.Port(), err)
	}
	s.in = in.(*net.UDPConn)
	for try := 0; s.out == nil && try < portTries; try++ {
		if try > 0 || sourcePort == 0 {
			sourcePort = firstSourcePort + rand.N[uint16](1<<16-firstSourcePort)
		}
		s.out, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(o.Local, sourcePort)))
	}
	if err == nil {
		err = sock.WithDescriptor(s.out, func(fd int) error { return sock.MarkForRouter(fd, o.Local) })
	}
	if err != nil {
		s.close()
		return s, 0, fmt.Errorf("open a UDP port to send from: %w", err)
	}
	return s, sourcePort, nil
}

// send ignores errors, since the router's silence shows them.
func (s sockets) send(p wire.BFDHeader) {
	if payload, err := p.MarshalBinary(); err == nil {
		_, _ = s.out.WriteToUDPAddrPort(payload, s.to)
	}
}

// receive returns the first acceptable packet that arrives in time.
func (s sockets) receive(until time.Time, accepts func(wire.BFDHeader) bool) (p wire.BFDHeader, ok bool) {
	_ = s.in.SetReadDeadline(until)
	for {
		n, controlLength, _, _, err := s.in.ReadMsgUDPAddrPort(s.payload, s.control)
		if err != nil {
			return p, false
		}
		// Only a neighbor can send a packet that arrives with the highest TTL.
		fromNeighbor := controlLength >= unix.CmsgLen(4) && binary.NativeEndian.Uint32(s.control[unix.CmsgLen(0):]) == sock.HighestTTL
		if (fromNeighbor || s.multihop) && p.UnmarshalBinary(s.payload[:n]) == nil && accepts(p) {
			return p, true
		}
	}
}

func (s sockets) close() {
	_ = s.in.Close()
	if s.out != nil {
		_ = s.out.Close()
	}
}
