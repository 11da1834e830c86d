package packet

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Flags are those of a TCP segment.
type Flags byte

// The flags that are used here.
const (
	SYN Flags = 0x02
	RST Flags = 0x04
	ACK Flags = 0x10
)

// Segment is a TCP segment.
type Segment struct {
	Source, Destination       netip.AddrPort
	Sequence, Acknowledgement uint32
	Flags                     Flags
	// MSS, unless zero, is sent as an option. It is never parsed.
	MSS uint16
	// Data is parsed, and never sent.
	Data string
}

// Packet returns the segment with its IP header.
func (s Segment) Packet() []byte {
	const window, hopLimit = 0xffff, 64
	source, destination := s.Source.Addr(), s.Destination.Addr()
	header := make([]byte, tcpHeader)
	if s.MSS != 0 {
		const kind, length = 2, 4
		header = slices.Concat(header, binary.BigEndian.AppendUint16([]byte{kind, length}, s.MSS))
	}
	binary.BigEndian.PutUint16(header, s.Source.Port())
	binary.BigEndian.PutUint16(header[2:], s.Destination.Port())
	binary.BigEndian.PutUint32(header[4:], s.Sequence)
	binary.BigEndian.PutUint32(header[8:], s.Acknowledgement)
	header[12], header[13] = byte(len(header)/4<<4), byte(s.Flags)
	binary.BigEndian.PutUint16(header[14:], window)
	binary.BigEndian.PutUint16(header[16:], Checksum(source, destination, unix.IPPROTO_TCP, header))
	return IP(source, destination, unix.IPPROTO_TCP, hopLimit, header)
}

// Reset is what a host without the connection answers to an ACK (RFC 9293, 3.10.7.1).
func (s Segment) Reset() Segment {
	return Segment{Source: s.Destination, Destination: s.Source, Sequence: s.Acknowledgement, Flags: RST}
}

// ParseSegment reads an IP packet that carries TCP. Data may end with the padding of a short frame.
func ParseSegment(p []byte) (s Segment, ok bool) {
	var addresses, header []byte
	switch {
	case len(p) >= ipv4Header && p[0]>>4 == 4 && p[9] == unix.IPPROTO_TCP:
		const fragmentOffset = 0x1fff
		start := 4 * int(p[0]&0xf)
		if start < ipv4Header || start > len(p) || binary.BigEndian.Uint16(p[6:])&fragmentOffset != 0 {
			return Segment{}, false
		}
		addresses, header = p[12:ipv4Header], p[start:]
	case len(p) >= ipv6Header && p[0]>>4 == 6 && p[6] == unix.IPPROTO_TCP:
		addresses, header = p[8:ipv6Header], p[ipv6Header:]
	}
	if len(header) < tcpHeader {
		return Segment{}, false
	}
	source, _ := netip.AddrFromSlice(addresses[:len(addresses)/2])
	destination, _ := netip.AddrFromSlice(addresses[len(addresses)/2:])
	return Segment{
		Source:          netip.AddrPortFrom(source, binary.BigEndian.Uint16(header)),
		Destination:     netip.AddrPortFrom(destination, binary.BigEndian.Uint16(header[2:])),
		Sequence:        binary.BigEndian.Uint32(header[4:]),
		Acknowledgement: binary.BigEndian.Uint32(header[8:]),
		Flags:           Flags(header[13]),
		Data:            string(header[min(max(4*int(header[12]>>4), tcpHeader), len(header)):]),
	}, true
}

// Send gives the segment to the host's IP stack, through a raw socket of its family for IPPROTO_RAW.
func (s Segment) Send(fd int) error {
	remote := s.Destination.Addr()
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: remote.As16()}
	if remote.Is4() {
		to = &unix.SockaddrInet4{Addr: remote.As4()}
	}
	return unix.Sendto(fd, s.Packet(), 0, to)
}
