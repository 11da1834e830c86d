// Package hostnet asks the kernel about this host's own addresses.
package hostnet

import (
	"net"
	"net/netip"
)

// Addresses lists those of every interface.
func Addresses() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var addresses []netip.Addr
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, err
}

// SourceToward returns the address from which this host reaches another. It
// connects a UDP socket, which sends nothing.
func SourceToward(remote netip.Addr) (netip.Addr, error) {
	const discardPort = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(remote, discardPort)))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}
