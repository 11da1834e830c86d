package election

import (
	"errors"
	"fmt"
	"net/netip"
)

// handover is the holder's side of a planned move, which is break before make:
//
//	holder    Offer ──►          Release, Grant ──►
//	successor          Accept ──►                  Hold
type handover struct {
	// candidates are tried in turn; the first is being asked.
	candidates []Node
	// cause completes a sentence that begins with the holder's name.
	cause       string
	nonce       uint64
	next, until Time
}

func (h *handover) active() bool { return len(h.candidates) > 0 }

// promise is the successor's side: a token that spares it the probe, once.
type promise struct {
	nonce, token uint64
	mac          MAC
	until        Time
}

// Ticket ties a request for a handover to one moment of one tenure, so that
// a replayed request moves nothing.
type Ticket struct {
	Boot uint64 `json:"boot"`
	Seq  uint64 `json:"seq"`
}

// ticketAge is how many messages the holder may have sent since a ticket was cut.
const ticketAge = 100

// Handover starts moving the VIP to a node, or to the next in line if to is
// unset. A HandoverFailed action follows if nobody accepts it.
func (m *Machine) Handover(now Time, ticket Ticket, to netip.Addr) error {
	m.advance(now)
	switch {
	case m.phase != holding || ticket.Boot != m.config.Boot || ticket.Seq < m.tenure.firstSeq || m.seq-ticket.Seq > ticketAge:
		return errors.New("the VIP has moved since the request was made: try again")
	case m.tenure.handover.active():
		return errors.New("another handover is under way: try again")
	}
	wanted := func(node Node) bool { return !to.IsValid() || node.Address == to }
	if m.startHandover(m.candidates(wanted), "was asked to hand it over") {
		return nil
	}
	if to.IsValid() {
		return fmt.Errorf("%s cannot take the VIP: it is missing, its link is down, or another program there has the address", to)
	}
	return errors.New("no other node can take the VIP: `cpvip status` shows why")
}

func (m *Machine) startHandover(candidates []Node, cause string) bool {
	m.tenure.handover = handover{
		candidates: candidates, cause: cause, nonce: m.config.Random(),
		next: m.now, until: m.now + offerPatience,
	}
	return len(candidates) > 0
}

func (m *Machine) tickHandover() {
	h := &m.tenure.handover
	asked := h.candidates[0]
	if now := m.view.node(asked.Address); !now.Alive || !now.Eligible {
		h.until = m.now
	}
	if m.due(h.until) {
		switch {
		case m.startHandover(h.candidates[1:], h.cause):
		case m.stopping:
			m.letGo(farewell{reason: "it is stopping"})
		default:
			m.do(Action{Op: HandoverFailed, Text: fmt.Sprintf("%s keeps the VIP: %s did not accept it", m.self.Name, asked.Name)})
		}
		return
	}
	if m.due(h.next) {
		h.next = m.now + offerInterval
		m.send(h.candidates[0].Address, Message{Kind: Offer, Nonce: h.nonce, MAC: m.link.MACs[0]})
	}
}

func (m *Machine) offered(offer *Message) {
	// A successor that could not announce at once leaves the holder serving a while longer.
	if m.phase != waiting && m.phase != probing || m.affordable(0, burstLimit) > m.now {
		return
	}
	if offer.Nonce != m.promise.nonce || m.now >= m.promise.until {
		m.promise = promise{nonce: offer.Nonce, token: m.config.Random(), mac: offer.MAC, until: m.now + m.config.FailoverTime}
	}
	m.send(offer.From, Message{Kind: Accept, Nonce: offer.Nonce, Token: m.promise.token})
}

func (m *Machine) accepted(accept *Message) {
	h := &m.tenure.handover
	if m.phase != holding || !h.active() || accept.Nonce != h.nonce {
		return
	}
	m.letGo(farewell{
		reason:    fmt.Sprintf("it %s, and %s takes over", h.cause, accept.Name),
		cause:     m.self.Name + " " + h.cause,
		successor: accept.From, token: accept.Token,
	})
}

func (m *Machine) granted(grant *Message) {
	if m.phase != waiting && m.phase != probing || grant.Token == 0 || grant.Token != m.promise.token {
		return
	}
	if m.now < m.promise.until && grant.VIPs == m.digest {
		m.term = max(m.term, grant.Term)
		m.take(grant.Reason)
		return
	}
	// The grant is late, or says nothing of a VIP that only this node has.
	m.promise, m.standby.cold = promise{}, m.standby.cold || grant.VIPs != m.digest
	m.probeSoon()
}
