package election

import (
	"net/netip"

	"github.com/cpvip/cpvip/internal/events"
)

// lastHolder is the latest holder that this node knows of, which may be this node.
type lastHolder struct {
	address         netip.Addr
	name, reason    string
	boot, seq, term uint64
	mac             MAC
	heard, since    Time
	// firstHeard is when its first heartbeat arrived.
	firstHeard Time
	// sent is when its latest heartbeat was sent, and began is when it took the VIP. Both
	// are estimated from the heartbeat with the least delay.
	sent, began           Time
	probes, announcements uint64
	// evidence is nil if its balancer cannot tell a VIP check from a client.
	evidence *Evidence
	// reached has the services that it has ever said were reached.
	reached ServiceSet
	// released means that it said it had released the VIP.
	released bool
	// misses counts the connects in a row that did not reach it.
	misses      int
	nextConnect Time
	// probePending means that the probe which went with the last connect has not been answered.
	probePending bool
}

// hearsHolder reports whether heartbeats are arriving.
func (m *Machine) hearsHolder() bool {
	return !m.lastHolder.released && m.now-m.lastHolder.heard < m.timing.suspect
}

func (m *Machine) onHeartbeat(heartbeat *Message) {
	last := &m.lastHolder
	same := heartbeat.Boot == last.boot
	newer := heartbeat.Term > last.term
	if heartbeat.Evidence != nil && heartbeat.Evidence.ContactAge == 0 {
		// It may only have been cut off, and be about to release the VIP.
		newer = newer && last.misses >= connectMisses
	}
	if heartbeat.From == last.address {
		newer = heartbeat.Boot > last.boot
	}
	if same && heartbeat.Seq <= last.seq || !same && !newer && m.hearsHolder() {
		return
	}
	m.term = max(m.term, heartbeat.Term)
	if !same || last.released {
		if heartbeat.From != last.address && m.hearsHolder() {
			m.resetRestarts(last.address)
		}
		*last = lastHolder{
			address: heartbeat.From, name: heartbeat.Name, boot: heartbeat.Boot,
			since: m.now - heartbeat.HeldFor, began: never, firstHeard: m.now, nextConnect: m.now + connectInterval,
		}
		m.probeTest.restart(m.now)
		m.restartChecks()
		if m.acceptedOffer.boot != heartbeat.Boot { // an offer can overtake its sender's first heartbeat
			m.acceptedOffer, m.vetting = acceptedOffer{}, vetting{}
		}
		m.rerank()
		m.logAbout(events.Holder(heartbeat.Name), "%s holds the VIP: %s", heartbeat.Name, heartbeat.Reason)
	}
	if heartbeat.From != last.address {
		last.address = heartbeat.From
		m.rerank()
	}
	if same && m.now < m.flapping.cutOffUntil && m.now-last.heard > m.config.FailoverTime {
		m.flapping.cutOffUntil = m.now + recoveryTime // its link still flaps
	}
	was := last.evidence
	last.evidence, last.began = heartbeat.Evidence, min(last.began, m.now-heartbeat.HeldFor)
	last.sent, last.announcements = last.began+heartbeat.HeldFor, heartbeat.Announcements
	m.reviseFailedHold(was, heartbeat.Evidence)
	last.seq, last.term, last.mac = heartbeat.Seq, heartbeat.Term, heartbeat.MAC
	last.heard, last.probes, last.reason = m.now, heartbeat.Probes, heartbeat.Reason
	if m.routed() {
		m.vouchFor(heartbeat)
	}
	if m.isStandby() {
		m.check(heartbeat)
	}
	if last.misses >= connectMisses {
		return // it can send; the probes will show whether it can receive
	}
	m.standby.probeAll = heartbeat.VIPs != m.digest
	if m.isStandby() {
		m.standBy()
	}
}

func (m *Machine) onVIPReleased(message *Message) {
	if message.MAC == m.claimDelay.holderMAC {
		m.claimDelay.holderMAC = MAC{}
	}
	if said := (Ticket{Boot: message.Boot, Seq: message.Seq}); message.Contested && said != m.lastRivalRelease {
		m.lastRivalRelease = said
		m.logAbout(events.Release(message.Name), "%s released the VIP: %s", message.Name, message.Reason)
	}
	if m.phase == holding {
		m.reannounce()
		return
	}
	if message.Boot != m.lastHolder.boot || message.Seq <= m.lastHolder.seq {
		return
	}
	m.lastHolder.seq, m.lastHolder.released, m.lastHolder.reason = message.Seq, true, message.Reason
	m.standby.probeAll = m.standby.probeAll || message.Contested
	m.probeSoon()
}

// probeSoon skips the wait for heartbeats that will not come.
func (m *Machine) probeSoon() {
	if m.phase == waiting {
		m.standBy()
		m.standby.quietSince = m.now - m.timing.suspect
	}
}

// tickConnect makes the successor connect to the VIP, since a holder may be able to send but not
// receive. A standby whose VIP checks fail connects too, in case the successor cannot act.
func (m *Machine) tickConnect() {
	last := &m.lastHolder
	if m.rank != 0 && !m.missesChecks() || !m.hearsHolder() || m.holderLacksFirstVIP() {
		return
	}
	// Without a direct path it connects to the holder's own address. That may be on
	// another interface than the VIP, which only a probe reaches.
	probes := m.link.Indirect && m.config.Ask != AskByTCP
	at := last.nextConnect
	if probes {
		at = max(at, m.nextSendTime(0, burstLimit))
	}
	if !m.due(at) {
		return
	}
	last.nextConnect = m.now + connectInterval
	missed := probes && last.probePending
	if probes {
		last.probePending = m.probeAnswered
		m.transmit(Probe, 0)
	}
	switch {
	case missed:
		last.misses++
	case m.link.Indirect:
		m.do(Action{Op: Connect, To: last.address})
	default:
		m.do(Action{Op: Connect})
	}
}

// Connected reports how a connect to a VIP ended. Even a refusal is an answer.
func (m *Machine) Connected(now Time, vip int, outcome Outcome) {
	m.advance(now)
	if outcome == Accepted || outcome == Refused {
		m.noteUse(vip)
	}
	if outcome == Silent {
		// A connect that began before this holder was heard says nothing about it.
		if m.hearsHolder() && now-m.lastHolder.firstHeard >= ConnectTimeout && !m.vetting.covers(vip) && !m.holderLacksFirstVIP() {
			m.lastHolder.misses++
		}
		return
	}
	m.lastHolder.misses = 0
	if outcome != Untried {
		m.resolved = true
		m.reachedVIP()
	} else if m.trustsAnswers() {
		return // where only TCP can tell, a connect that was not even tried counts as an answer
	}
	if m.config.Ask != AskByNeighbor && m.phase == probing {
		m.vipInUse(answer{vip: vip})
	}
}
