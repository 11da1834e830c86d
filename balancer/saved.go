package balancer

import (
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/balancer/internal/pool"
)

// saved is a suspended balancer. It is a format between releases, as are the numbers of
// the phases, the endings and the tiers. Its times are readings of clock.
type saved struct {
	Services                    []savedService
	Listeners                   []savedListener
	Conns                       []savedConn
	Generation, Spliced, Remote uint64
}

type savedService struct {
	Spec Service
	// Removed means that it is no longer configured, and still has clients.
	Removed bool
	Refused map[string]uint64
	Unbound []uint16
	Pool    pool.Saved
}

type savedListener struct {
	FD      int32
	Address netip.AddrPort
	Mode    Mode
	NAT     bool
}

type savedConn struct {
	// Service is an index into saved.Services. Backend is unset while it is dialing.
	Service                      int
	Source, Destination, Backend netip.AddrPort
	Phase                        phase
	Started, Active              time.Duration
	Sent, Received               uint64
	Client, Server               savedSide
	Hello                        []byte

	Classified, ClientSent, Replayed, HelloComplete bool
}

type savedSide struct {
	FD      int32
	Backlog []byte
	Ending  ending
	// Held counts the bytes in its pipe. It has none if that is zero.
	Held            int
	PipeIn, PipeOut int32

	Readable, Finished, Ended, Broken, Urgent, Bulk, Limited, Lagging, KeepAlive bool
}
