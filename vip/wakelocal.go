package vip

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sockdiag"
)

// abortLocalClients ends the connections of clients on this host that the
// SYN-ACK has not ended. They cannot be reached over a link.
func (w *wakeAttempt) abortLocalClients(own []netip.Addr) {
	var local []Connection
	for c := range w.pending {
		if slices.Contains(own, c.Remote.Addr()) {
			local = append(local, c)
		}
	}
	if len(local) == 0 {
		return
	}
	alive, err := w.openConnections()
	if err != nil {
		return
	}
	conn, err := sockdiag.Dial()
	if err != nil {
		return
	}
	defer conn.Close()
	for _, c := range local {
		if alive[c.Remote] {
			w.markReached(c)
			continue
		}
		client, err := conn.Find(sockdiag.Open, c.Remote, c.Local)
		if errors.Is(err, unix.ENOENT) || err == nil && conn.Abort(client) == nil {
			w.markReached(c)
		}
	}
}
