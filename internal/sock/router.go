package sock

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// HighestTTL shows a router that a packet comes from a neighbor (RFC 5082), and also reaches one that is hops away.
const HighestTTL = 255

// MarkForRouter gives a socket's packets the highest TTL, and the class that routers give their own protocols.
func MarkForRouter(fd int, family netip.Addr) error {
	const networkControl = 0xc0
	level, ttl, class := unix.IPPROTO_IP, unix.IP_TTL, unix.IP_TOS
	if family.Is6() {
		level, ttl, class = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_TCLASS
	}
	return errors.Join(unix.SetsockoptInt(fd, level, ttl, HighestTTL), unix.SetsockoptInt(fd, level, class, networkControl))
}

// Sign makes a TCP socket sign and check its segments to and from a peer (RFC 2385).
func Sign(fd int, peer netip.Addr, password string) error {
	signature := unix.TCPMD5Sig{}
	signature.Keylen = uint16(copy(signature.Key[:], password))
	// Data follows the family, and starts with the port. In IPv6 the flow label comes next.
	if peer.Is4() {
		signature.Addr.Family = unix.AF_INET
		copy(signature.Addr.Data[2:], peer.AsSlice())
	} else {
		signature.Addr.Family = unix.AF_INET6
		copy(signature.Addr.Data[6:], peer.AsSlice())
	}
	return unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &signature)
}
