// Package packet builds the few IP packets that no ordinary socket will send.
package packet

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// IP puts a header of the addresses' family before body. For IPv4 it leaves
// the checksum and the identification to the raw socket that sends it.
func IP(source, destination netip.Addr, protocol, hopLimit byte, body []byte) []byte {
	var header []byte
	if source.Is4() {
		header = []byte{0x45, 0, 0, 0, 0, 0, 0x40, 0, hopLimit, protocol, 0, 0}
		binary.BigEndian.PutUint16(header[2:], uint16(20+len(body)))
	} else {
		header = []byte{0x60, 0, 0, 0, 0, 0, protocol, hopLimit}
		binary.BigEndian.PutUint16(header[4:], uint16(len(body)))
	}
	header = append(append(header, source.AsSlice()...), destination.AsSlice()...)
	return append(header, body...)
}

// Checksum is the Internet checksum of body with its pseudo-header. It is zero
// for a body that already carries the right one.
func Checksum(source, destination netip.Addr, protocol byte, body []byte) uint16 {
	sum := uint32(protocol) + uint32(len(body))
	for _, part := range [][]byte{source.AsSlice(), destination.AsSlice(), body} {
		for i, b := range part {
			sum += uint32(b) << (8 * (1 - i%2))
		}
	}
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}

// SynAck builds a TCP segment that belongs to no handshake.
func SynAck(source, destination netip.AddrPort, sequence, acknowledgement uint32) []byte {
	const headerWords, synAck, window, hopLimit = 5, 0x12, 0xffff, 64
	segment := make([]byte, 4*headerWords)
	binary.BigEndian.PutUint16(segment, source.Port())
	binary.BigEndian.PutUint16(segment[2:], destination.Port())
	binary.BigEndian.PutUint32(segment[4:], sequence)
	binary.BigEndian.PutUint32(segment[8:], acknowledgement)
	segment[12], segment[13] = headerWords<<4, synAck
	binary.BigEndian.PutUint16(segment[14:], window)
	binary.BigEndian.PutUint16(segment[16:], Checksum(source.Addr(), destination.Addr(), unix.IPPROTO_TCP, segment))
	return IP(source.Addr(), destination.Addr(), unix.IPPROTO_TCP, hopLimit, segment)
}
