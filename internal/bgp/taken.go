package bgp

import (
	"net/netip"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/sockdiag"
)

// sessionSources returns the addresses from which this host has a BGP session with a
// router, whichever end connected. Without sock_diag the list is empty.
func sessionSources(router netip.AddrPort) (sources []netip.Addr) {
	conn, err := sockdiag.Dial()
	if err != nil {
		return nil
	}
	defer conn.Close()
	accepted, _ := conn.ListByPort(sockdiag.Established, config.BGPPort, 0)
	dialed, _ := conn.ListByPort(sockdiag.Established, 0, router.Port())
	for _, socket := range append(accepted, dialed...) {
		if socket.Remote.Addr() == router.Addr() {
			sources = append(sources, socket.Local.Addr())
		}
	}
	return sources
}
