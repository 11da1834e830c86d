package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/gossip"
)

// The label tells a cluster's gossip from that of others, and is the first VIP. While that VIP is changed node by
// node, the nodes must still gossip. So a node keeps the label that it had, and when all members have the same first
// VIP, the holder makes that the label. A node that has missed this finds the holder under another of its VIPs.

// followLabel decides which label this node should gossip under.
func (m *Membership) followLabel(session *gossip.Session) {
	first := m.options.VIPs[0]
	if session.Label() == first {
		return
	}
	agreed, holding := true, m.Meta().Holding
	var alive []netip.Addr
	for _, other := range m.Others() {
		if !other.Alive {
			continue
		}
		alive, agreed = append(alive, other.Address), agreed && other.Meta.VIPs.Index(first) == 0
		if other.Meta.Holding && !m.sharesVIP(other.Meta, session.Label()) {
			m.label.Store(&first) // the cluster has been split in two
		}
	}
	if holding && agreed {
		for range 2 {
			session.Send(gossip.Message{Relabel: first}, alive...)
		}
		m.label.Store(&first)
	}
}

// sharesVIP reports whether a node that gossips under a label has one of this node's VIPs.
func (m *Membership) sharesVIP(meta gossip.Meta, label netip.Addr) bool {
	if meta.VIPs == "" {
		return slices.Contains(m.options.VIPs, label)
	}
	return len(meta.VIPs.Lacks(m.options.VIPs)) < len(m.options.VIPs)
}

// searchLabel asks a host that refused this node's label whether it gossips with the holder under another one.
func (m *Membership) searchLabel(ctx context.Context, session *gossip.Session, host netip.Addr, joinErr error) {
	if !errors.Is(joinErr, gossip.ErrOtherCluster) || !m.lacksHolder(session) {
		return
	}
	labels := slices.Clone(m.options.VIPs)
	if remembered := m.rememberedLabel.Load(); remembered != nil && !slices.Contains(labels, *remembered) {
		labels = append(labels, *remembered)
	}
	for _, label := range labels {
		if label == session.Label() || ctx.Err() != nil {
			continue
		}
		holder, found := gossip.FindHolder(ctx, netip.AddrPortFrom(host, m.options.Port), label, m.settings.Load().Secrets)
		if found && m.sharesVIP(holder, label) && m.lacksHolder(session) {
			m.label.Store(&label)
			m.Refresh()
			return
		}
	}
}

// lacksHolder reports whether a session is still the one to use, and has no holder. A member that it has yet to try may be one.
func (m *Membership) lacksHolder(session *gossip.Session) bool {
	_, members := m.Members()
	return m.session.Load() == session && *m.label.Load() == session.Label() &&
		!slices.ContainsFunc(members, func(member Member) bool { return member.Alive && (member.Meta.Holding || member.restored) })
}

// relabel opens a new session if the label has changed. As in a restart, the members stay alive until they are tried.
func (m *Membership) relabel() error {
	session, label := m.session.Load(), *m.label.Load()
	if session == nil || session.Label() == label {
		return nil
	}
	m.options.Logger.Debug(fmt.Sprintf("gossip is now labelled %s", label))
	m.session.Store(nil)
	session.Close()
	m.doubtAll()
	m.joining.Clear()
	return m.startSession(session.Address())
}
