package election

import "fmt"

// conflict is a holder's inquiry into whether another host has a VIP too. It
// is settled on the wire, so it needs no gossip and trusts none.
type conflict struct {
	vip           int
	next, askedAt Time
	// suspicious means that something suggested a rival, and nothing has cleared it.
	suspicious bool
	// confirmed means that a rival answered, first to the question asked at since.
	confirmed bool
	since     Time
	// rivals has that time for each, so that a new one does not inherit an earlier one's.
	rivals    map[MAC]Time
	outranked bool
	answered  bool
	misses    int

	defendedAt Time
}

func (m *Machine) holderSaw(sighting Sighting) {
	c := &m.tenure.conflict
	switch sighting.Kind {
	case Probed:
		m.tenure.probes++
		m.chargeReply(sighting.VIP)
	case Answered:
		if m.now-c.askedAt < conflictRound {
			m.rivalAnswered(sighting)
		} else {
			m.suspect(sighting.VIP)
		}
	case Claimed:
		if m.config.AskByTCP && m.now-c.askedAt < 2*conflictRound {
			m.rivalAnswered(sighting)
		}
		if m.phase == holding {
			m.suspect(sighting.VIP)
			m.defend(sighting.VIP)
		}
	}
}

// rivalHeard only prompts a question, since the heartbeat may be a replay.
func (m *Machine) rivalHeard(beat *Message) {
	c, t := &m.tenure.conflict, &m.tenure
	wait := slowProbe
	if m.now-t.rivalHeard > slowProbe {
		t.rivalSince, wait = m.now, 0
	}
	t.rivalHeard = m.now
	if !c.suspicious {
		c.next = min(c.next, c.askedAt+wait)
	}
	// A rival that does not answer cannot hear this term either, so standbys come to name this node.
	if !c.confirmed && m.now-t.rivalSince > conflictRound {
		m.term = max(m.term, beat.Term+1)
	}
}

func (m *Machine) suspect(vip int) {
	c := &m.tenure.conflict
	// Two holders must ask about the same VIP, so the earliest is kept.
	if c.suspicious && vip != c.vip && (c.confirmed || vip > c.vip) {
		return
	}
	c.vip, c.suspicious, c.misses = vip, true, 0
	c.next = min(c.next, max(m.now, c.askedAt+conflictRound))
}

// defend wins back the neighbour entries that a rival's frame has just turned.
func (m *Machine) defend(vip int) {
	c := &m.tenure.conflict
	if m.tenure.served && !c.outranked && m.now >= max(c.defendedAt+defendInterval, m.affordable(vip, claimLimit)) {
		c.defendedAt = m.now
		m.transmit(Announce, vip)
	}
}

func (m *Machine) tickConflict() {
	c := &m.tenure.conflict
	if m.view.Partial && !m.config.AskByTCP && !c.suspicious {
		c.next = min(c.next, max(c.askedAt, m.leader.since)+rivalSearch)
	}
	fits := m.affordableAsRoutine(c.vip, inquiryLimit)
	if c.suspicious || m.now-m.tenure.rivalHeard < slowProbe {
		fits = m.affordable(c.vip, inquiryLimit)
	}
	if !m.due(max(c.next, fits)) {
		return
	}
	if c.suspicious && !c.answered {
		// Two misses after the first question clear the suspicion; one may be a lost frame.
		if c.misses++; c.misses > 1 {
			c.confirmed, c.outranked = false, false
			m.reannounce()
		}
		if c.misses > 2 {
			*c = conflict{askedAt: c.askedAt, defendedAt: c.defendedAt, next: never}
			return
		}
	}
	c.askedAt, c.answered, c.next = m.now, false, never
	if c.suspicious {
		c.next = m.now + conflictRound
	}
	if m.config.AskByTCP {
		// The network would answer a probe. Only a live rival answers an announcement.
		m.transmit(Announce, c.vip)
		return
	}
	m.transmit(Probe, c.vip)
	if c.confirmed {
		m.defend(c.vip)
	}
}

// maxRivals bounds the memory, and the time, that a host which keeps changing its MAC can cost.
const maxRivals = 8

// age is for how long a rival has been answering.
func (c *conflict) age(rival MAC) Time {
	since, known := c.rivals[rival]
	switch {
	case known:
	case len(c.rivals) < maxRivals:
		since, c.rivals[rival] = c.askedAt, c.askedAt
	default:
		since = c.since
	}
	return c.askedAt - since
}

func (m *Machine) rivalAnswered(rival Sighting) {
	c := &m.tenure.conflict
	if rival.VIP != c.vip && !m.config.AskByTCP {
		return
	}
	if !c.confirmed {
		c.confirmed, c.since, c.rivals = true, c.askedAt, map[MAC]Time{}
		m.notef("%s found that %s also answers for %s", m.self.Name, rival.MAC, m.config.VIPs[c.vip])
	}
	outranked := rival.MAC.beats(m.link.MACs[rival.VIP])
	c.outranked = c.outranked || outranked
	c.answered = true
	m.suspect(c.vip)

	var because string
	switch age := c.age(rival.MAC); {
	// Of two that are idle the winner waits a round, or both would go.
	case !m.tenure.served && (outranked || age >= conflictRound):
		because = "no client has used this node"
	case outranked && age >= conflictSettle:
		because = "the lower MAC address keeps it"
	case age >= conflictLimit:
		because = "does not yield"
	default:
		return
	}
	reason := fmt.Sprintf("%s also has %s, and %s", rival.MAC, m.config.VIPs[c.vip], because)
	m.letGo(farewell{reason: reason, contested: true})
}
