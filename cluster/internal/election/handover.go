package election

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cpvip/cpvip/internal/gossip"
)

// handover is the holder's side of a planned move, which is break before make:
//
//	holder    Offer ──►          Release, Grant ──►
//	successor          Accept ──►                  Hold
type handover struct {
	// candidates are tried in turn; the first is being asked.
	candidates []Node
	// cause completes a sentence that begins with the holder's name.
	cause string
	// strict means that the successor must have a backend for every service that this node has one for.
	strict      bool
	nonce       uint64
	next, until Time
}

const cannotAnnounceCause = "cannot announce it"

func (h *handover) active() bool { return len(h.candidates) > 0 }

// acceptedOffer is the successor's side of a handover. Its token lets it take the VIP once without probing.
type acceptedOffer struct {
	boot, nonce, token uint64
	mac                MAC
	until              Time
	// vetted means that every VIP of this node is the holder's or free.
	vetted bool
}

// Ticket identifies a holder's run and a recent message of that run. A handover
// request carries one, so that a replayed request does nothing.
type Ticket struct {
	Boot uint64 `json:"boot"`
	Seq  uint64 `json:"seq"`
}

// ticketAge is how many messages the holder may have sent since the one that a ticket names.
const ticketAge = 100

func (m *Machine) isCurrent(ticket Ticket) bool {
	return m.phase == holding && m.hold.added && ticket.Boot == m.config.Boot && ticket.Seq >= m.hold.firstSeq && m.seq-ticket.Seq <= ticketAge
}

// Handover starts moving the VIP to a node, or to the next in line if to is
// unset. A HandoverFailed action follows if no node accepts it.
func (m *Machine) Handover(now Time, ticket Ticket, to netip.Addr) error {
	m.advance(now)
	switch {
	case !m.isCurrent(ticket):
		return errors.New("the VIP has moved since the request was made: try again")
	case m.hold.handover.active():
		return errors.New("another handover is under way: try again")
	}
	// A node that is named explicitly is tried even if it was unreachable before.
	wanted := func(node Node) bool {
		return node.Address == to || !to.IsValid() && node.Unreachable.Within(m.unserved(m.self))
	}
	if m.startHandover(m.candidates(wanted), "was asked to hand it over", true) {
		return nil
	}
	if to.IsValid() {
		return fmt.Errorf("%s cannot take the VIP: it is missing, its link is down, or another program there has the address", to)
	}
	return errors.New("no other node can take the VIP: `cpvip status` shows why")
}

func (m *Machine) startHandover(candidates []Node, cause string, strict bool) bool {
	m.hold.handover = handover{
		candidates: candidates, cause: cause, strict: strict, nonce: m.config.Random(),
		next: m.now, until: m.now + offerTimeout,
	}
	return len(candidates) > 0
}

func (m *Machine) tickHandover() {
	h := &m.hold.handover
	asked := h.candidates[0]
	if now := m.view.node(asked.Address); !now.Alive || !now.Eligible {
		h.until = m.now
	}
	if m.due(h.until) {
		switch {
		case m.startHandover(h.candidates[1:], h.cause, h.strict):
		case m.stopping:
			m.release(releaseInfo{reason: "it is stopping"})
		default:
			why := "did not accept it"
			if lacks := m.view.node(asked.Address).NoBackend.Without(m.self.NoBackend); !lacks.IsZero() {
				why = "reaches no serving backend" + m.services.describe("of", lacks)
			}
			if m.routed() && m.view.node(asked.Address).Faulty {
				why = cannotAnnounceCause
			}
			m.do(Action{Op: HandoverFailed, Text: fmt.Sprintf("%s keeps the VIP: %s %s", m.self.Name, asked.Name, why)})
		}
		return
	}
	if m.due(h.next) {
		h.next = m.now + offerInterval
		// Gossip lags, so the successor judges its own backends.
		needs := m.services.All().Without(m.view.Pending).Without(m.view.node(asked.Address).NoBackend)
		if h.strict {
			needs = needs.Union(m.services.All().Without(m.view.Pending).Without(m.self.NoBackend))
		}
		offer := Message{Kind: Offer, Nonce: h.nonce, MAC: m.link.MACs[0], Needs: &Needs{Services: m.services.Digest, Backends: needs}}
		offer.Needs.SteadyRoute = m.routed() && h.cause == cannotAnnounceCause
		offer.Has = gossip.NewVIPList(m.config.VIPs)
		// A node with different services cannot read Needs, so its gossiped state decides.
		if now := m.view.node(asked.Address); now.Checks || needs.Without(now.NoBackend) == needs {
			m.send(asked.Address, offer)
		}
	}
}

func (m *Machine) meets(needs *Needs) bool {
	if needs != nil && needs.SteadyRoute && m.now < m.route.faultUntil {
		return false
	}
	return needs == nil || needs.Services != m.services.Digest || needs.Backends.Without(m.self.NoBackend).Without(m.view.Pending) == needs.Backends
}

func (m *Machine) onOffer(offer *Message) {
	// A successor with no ARP budget left could not announce, so it lets the holder serve a little longer.
	if !m.isStandby() || m.nextSendTime(0, burstLimit) > m.now || !m.meets(offer.Needs) || m.link.CannotAnnounce {
		return
	}
	differs := offer.VIPs != m.digest && offer.Has != ""
	if differs && !m.vet(offer) {
		return
	}
	if offer.Nonce != m.acceptedOffer.nonce || m.now >= m.acceptedOffer.until {
		m.acceptedOffer = acceptedOffer{boot: offer.Boot, nonce: offer.Nonce, token: m.config.Random(), mac: offer.MAC, until: m.now + m.config.FailoverTime}
	}
	m.acceptedOffer.vetted = differs
	m.send(offer.From, Message{Kind: Accept, Nonce: offer.Nonce, Token: m.acceptedOffer.token})
}

func (m *Machine) onAccept(accept *Message) {
	h := &m.hold.handover
	if m.phase != holding || !h.active() || accept.Nonce != h.nonce {
		return
	}
	m.release(releaseInfo{
		reason:    fmt.Sprintf("it %s, and %s takes over", h.cause, accept.Name),
		cause:     m.self.Name + " " + h.cause,
		successor: accept.From, token: accept.Token,
	})
}

func (m *Machine) onGrant(grant *Message) {
	if !m.isStandby() || grant.Token == 0 || grant.Token != m.acceptedOffer.token {
		return
	}
	if m.now < m.acceptedOffer.until && (grant.VIPs == m.digest || m.acceptedOffer.vetted) {
		m.term = max(m.term, grant.Term)
		m.resetRestarts(grant.From)
		m.take(grant.Reason)
		m.hold.lastContact = m.now
		return
	}
	// The grant is late, or this node has a VIP that the old holder did not have.
	if grant.Boot == m.lastHolder.boot && grant.Seq > m.lastHolder.seq {
		m.lastHolder.seq, m.lastHolder.released, m.lastHolder.reason = grant.Seq, true, grant.Reason
	}
	m.acceptedOffer, m.standby.probeAll = acceptedOffer{}, m.standby.probeAll || grant.VIPs != m.digest
	m.probeSoon()
}
