// Package hairpin connects to a VIP by way of a router, from a host that has the VIP itself. An ordinary
// socket would never leave such a host, so the few segments of a handshake are exchanged with the link.
package hairpin

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/packet"
	"github.com/cpvip/cpvip/internal/sock"
)

const (
	resolveTime = 50 * time.Millisecond
	// cancelPoll is how soon a wait notices that its context has ended.
	cancelPoll = 100 * time.Millisecond
	readLimit  = 64
)

// Result is where a connection ended.
type Result int

// The results.
const (
	// Unsent means that this host has no route to the router, or no address of the VIP's family.
	Unsent Result = iota
	// Lost means that nothing accepted it.
	Lost
	// Returned means that the router sent it back to this host.
	Returned
	// Accepted means that another host answered the SYN.
	Accepted
	// Greeted means that another host's balancer answered it as a VIP check.
	Greeted
)

// Probe is one connection. It has the marks of a VIP check.
type Probe struct {
	// Via is a router, or any address behind it.
	Via netip.Addr
	To  netip.AddrPort
	// Finish completes the handshake and waits for the greeting. Otherwise no program sees the connection.
	Finish bool
}

// Send waits for an answer until ctx ends, which it must.
func (p Probe) Send(ctx context.Context) Result {
	own, err := netif.SourceToward(p.Via)
	source := netif.Companion(own, p.To.Addr())
	if err != nil || !source.IsValid() {
		return Unsent
	}
	path := packet.Path{From: own, To: p.Via}
	route := packet.FindRoutes([]packet.Path{path}, resolveTime)[path]
	if errors.Is(route.Err, packet.ErrNoNeighbor) {
		return Lost
	} else if route.Err != nil {
		return Unsent
	}
	syn := packet.Segment{
		Source: netip.AddrPortFrom(source, uint16(sock.CheckPort(rand.Uint32()))), Destination: p.To,
		Sequence: rand.Uint32(), Flags: packet.SYN, MSS: sock.CheckSegmentSize,
	}
	link, err := packet.OpenPort(syn.Source)
	if err != nil {
		return Unsent
	}
	// Closing takes tens of milliseconds, which a failover does not have.
	defer func() { go link.Close() }()
	if link.Send(syn, route.Hop) != nil {
		return Unsent
	}
	h := handshake{link: link, hop: route.Hop, syn: syn, finish: p.Finish, result: Lost}
	for deadline, _ := ctx.Deadline(); !h.ended && ctx.Err() == nil && time.Now().Before(deadline); {
		link.Await(min(time.Until(deadline), cancelPoll))
		link.Receive(readLimit, h.receive)
	}
	if h.result != Returned {
		h.send(packet.RST, 0) // so that no socket is left on the other host
	}
	return h.result
}

type handshake struct {
	link          *packet.Link
	hop           packet.Hop
	syn           packet.Segment
	finish, ended bool
	result        Result
}

func (h *handshake) receive(s packet.Segment, _ packet.Hop) {
	isAnswer := s.Source == h.syn.Destination && s.Destination == h.syn.Source && s.Acknowledgement == h.syn.Sequence+1
	switch {
	case h.ended:
	case s.Source == h.syn.Source && s.Destination == h.syn.Destination && s.Sequence == h.syn.Sequence:
		h.result, h.ended = Returned, true
	case !isAnswer:
	case s.Flags&packet.RST != 0:
		h.ended = true // it may be a firewall's, so it shows no holder
	case s.Flags&packet.SYN != 0:
		if h.result, h.ended = Accepted, !h.finish; h.finish {
			h.send(packet.ACK, s.Sequence+1)
		}
	case strings.HasPrefix(s.Data, sock.CheckReply):
		h.result, h.ended = Greeted, true
	}
}

func (h *handshake) send(flags packet.Flags, acknowledgement uint32) {
	// A failure shows as a missing answer.
	_ = h.link.Send(packet.Segment{
		Source: h.syn.Source, Destination: h.syn.Destination, Sequence: h.syn.Sequence + 1, Acknowledgement: acknowledgement, Flags: flags,
	}, h.hop)
}
