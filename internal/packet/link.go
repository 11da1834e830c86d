package packet

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	// longestAnswer has room for every option, and keeps out segments that are full of data.
	longestAnswer = 128
	// linkBuffer holds what thousands of clients answer at once.
	linkBuffer = 16 << 20
)

// Link exchanges the TCP segments of some local addresses directly with the
// interfaces. Connection tracking and IP filters see none of them.
type Link struct {
	// sockets has one for each EtherType in use.
	sockets map[uint16]int
}

// OpenLink starts listening for short segments to the addresses, on every interface.
func OpenLink(addresses []netip.Addr) (*Link, error) {
	families := map[uint16][]netip.Addr{}
	for _, address := range addresses {
		families[etherType(address)] = append(families[etherType(address)], address)
	}
	filters := map[uint16][]bpf.Instruction{}
	for protocol, addresses := range families {
		filters[protocol] = segmentFilter(addresses)
	}
	return openLink(filters)
}

// openLink takes a filter for each EtherType.
func openLink(filters map[uint16][]bpf.Instruction) (*Link, error) {
	l := &Link{sockets: map[uint16]int{}}
	for protocol, filter := range filters {
		// The socket receives nothing until it is bound, so the filter is attached first.
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err == nil {
			l.sockets[protocol] = fd
			SetBuffer(fd, unix.SO_RCVBUFFORCE, unix.SO_RCVBUF, linkBuffer)
			err = errors.Join(attachFilter(fd, filter), unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: protocol}))
		}
		if err != nil {
			l.Close()
			return nil, os.NewSyscallError("open a packet socket", err)
		}
	}
	return l, nil
}

// SetBuffer sets a socket's buffer size with the option forced. A user namespace
// refuses that, and gets the option plain, which the kernel caps.
func SetBuffer(fd, forced, plain, size int) {
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, size) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, plain, size)
	}
}

// etherType returns the EtherType of an address's family, in network byte order.
func etherType(address netip.Addr) uint16 {
	var protocol uint16 = unix.ETH_P_IPV6
	if address.Is4() {
		protocol = unix.ETH_P_IP
	}
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol))
}

// segmentFilter compares only the last four bytes of the destination.
func segmentFilter(addresses []netip.Addr) []bpf.Instruction {
	var headerEnd uint32 = ipv6Header
	if addresses[0].Is4() {
		headerEnd = ipv4Header
	}
	program := []bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtLen},
		bpf.JumpIf{Cond: bpf.JumpLessOrEqual, Val: longestAnswer, SkipTrue: 1},
		bpf.RetConstant{},
		bpf.LoadAbsolute{Off: headerEnd - 4, Size: 4},
	}
	for _, address := range addresses {
		raw := address.As16()
		program = append(program,
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: binary.BigEndian.Uint32(raw[12:]), SkipFalse: 1}, bpf.RetConstant{Val: longestAnswer})
	}
	return append(program, bpf.RetConstant{})
}

func attachFilter(fd int, program []bpf.Instruction) error {
	assembled, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(assembled))
	for i, raw := range assembled {
		filter[i] = unix.SockFilter{Code: raw.Op, Jt: raw.Jt, Jf: raw.Jf, K: raw.K}
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

// Receive passes on the segments that have arrived, each with the hop that it came from. It
// never waits, and reads at most limit of each family.
func (l *Link) Receive(limit int, each func(Segment, Hop)) {
	buffer := make([]byte, longestAnswer)
	for _, fd := range l.sockets {
		for range limit {
			n, from, err := unix.Recvfrom(fd, buffer, 0)
			if err != nil {
				break
			}
			sender, isLink := from.(*unix.SockaddrLinklayer)
			if s, ok := ParseSegment(buffer[:n]); ok && isLink && sender.Pkttype == unix.PACKET_HOST {
				each(s, Hop{Interface: sender.Ifindex, MAC: sender.Addr[:min(int(sender.Halen), len(sender.Addr))]})
			}
		}
	}
}

// Send sends a segment to the next hop.
func (l *Link) Send(s Segment, hop Hop) error {
	to := &unix.SockaddrLinklayer{Protocol: etherType(s.Source.Addr()), Ifindex: hop.Interface}
	fd, ok := l.sockets[to.Protocol]
	if !ok {
		return unix.EAFNOSUPPORT
	}
	to.Halen = uint8(copy(to.Addr[:], hop.MAC))
	return unix.Sendto(fd, s.Packet(), 0, to)
}

// Close takes tens of milliseconds.
func (l *Link) Close() {
	for _, fd := range l.sockets {
		_ = unix.Close(fd)
	}
}
