package bgp

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/config"
)

// The layout of inet_diag_sockid, and where inet_diag_msg has it.
const (
	idLength, idStart         = 48, 4
	localPortAt, remotePortAt = 0, 2
	localAt, remoteAt         = 4, 20
)

// sessionSources returns the addresses from which this host has a BGP session with a router, whichever end
// connected. The kernel filters by port, since a holder has many sockets. Without sock_diag the list is empty.
func sessionSources(router netip.AddrPort) (sources []netip.Addr) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return nil
	}
	defer conn.Close()
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		for at, port := range map[int]uint16{localPortAt: config.BGPPort, remotePortAt: router.Port()} {
			id := make([]byte, idLength)
			binary.BigEndian.PutUint16(id[at:], port)
			request := binary.NativeEndian.AppendUint32([]byte{family, unix.IPPROTO_TCP, 0, 0}, 1<<unix.BPF_TCP_ESTABLISHED)
			sockets, _ := conn.Execute(netlink.Message{
				Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request | netlink.Dump}, Data: append(request, id...),
			})
			for _, socket := range sockets {
				if len(socket.Data) >= idStart+idLength && addressAt(family, socket.Data[idStart+remoteAt:]) == router.Addr() {
					sources = append(sources, addressAt(family, socket.Data[idStart+localAt:]))
				}
			}
		}
	}
	return sources
}

func addressAt(family byte, data []byte) netip.Addr {
	if family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(data))
	}
	return netip.AddrFrom16([16]byte(data)).Unmap()
}
