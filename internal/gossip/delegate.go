package gossip

import (
	"net/netip"

	"github.com/hashicorp/memberlist"
)

// delegate turns memberlist's callbacks into the Handler's.
type delegate struct {
	Options
	// It is silent once the session is closed, since memberlist's timers outlive a shutdown and would speak for the next one.
	session *Session
}

func (d delegate) NodeMeta(int) []byte { return d.Handler.Meta().encode() }

func (d delegate) NotifyMsg(payload []byte) {
	message, err := decodeMessage(payload)
	if err != nil {
		d.Drops.Add(DropMalformed, netip.Addr{})
		return
	}
	d.Handler.Receive(message)
}

func (delegate) GetBroadcasts(_, _ int) [][]byte { return nil }

func (d delegate) LocalState(bool) []byte {
	return Message{From: d.Address.Addr(), Drains: d.Handler.Drains(), Roster: d.Handler.Roster()}.encode()
}

func (d delegate) MergeRemoteState(payload []byte, _ bool) { d.NotifyMsg(payload) }

func (d delegate) NotifyJoin(node *memberlist.Node) { d.NotifyUpdate(node) }

func (d delegate) NotifyUpdate(node *memberlist.Node) {
	if node.Name == d.Address.String() {
		d.session.published.Store(new(node.Meta))
	}
	meta, err := decodeMeta(node.Meta)
	if err != nil || !IsHost(addressOf(node)) {
		d.Drops.Add(DropMalformed, addressOf(node))
		return
	}
	if !d.session.closed.Load() {
		d.Handler.MemberAlive(addressOf(node), meta)
	}
}

func (d delegate) NotifyLeave(node *memberlist.Node) {
	if !d.session.closed.Load() {
		d.Handler.MemberLost(addressOf(node))
	}
}

func addressOf(node *memberlist.Node) netip.Addr {
	address, _ := netip.AddrFromSlice(node.Addr)
	return address.Unmap()
}
