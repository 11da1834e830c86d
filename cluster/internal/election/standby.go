package election

import "time"

// standby is the state of a node that could take the VIP. When heartbeats stop it
// sends a burst of probes, and takes the VIP if none is answered.
type standby struct {
	// quietSince is when the holder was last heard, or this node became a standby.
	quietSince Time
	notBefore  Time
	// probeAll means that no member is known to have held every VIP, so each one is probed.
	probeAll bool
	// answer is the latest answer, and inUse means that it ended the last burst.
	answer answer
	inUse  bool
	// unknownHost means that the answer did not come from the last holder.
	unknownHost bool
	deferrals   int
	// claimant is the latest host that announced without sending heartbeats.
	claimant MAC

	// plan lists the VIPs that this burst probes, and sent counts the probes sent so far.
	plan          []int
	sent          int
	started, next Time
}

// answer is evidence that a VIP is in use. An answer by TCP has no MAC.
type answer struct {
	vip int
	mac MAC
}

func (m *Machine) isStandby() bool { return m.phase == waiting || m.phase == probing }

// standBy resets the standby's state and starts waiting.
func (m *Machine) standBy() {
	m.phase = waiting
	m.standby = standby{
		quietSince: m.now, notBefore: longAgo, probeAll: m.standby.probeAll,
		plan: m.standby.plan,
	}
}

func (m *Machine) tickStandby() {
	m.tickConnect()
	m.tickProbeTest()
	if m.phase == waiting && m.due(m.nextTurn()) {
		m.startBurst()
	}
	if m.phase == probing {
		m.tickBurst()
	}
}

func (m *Machine) nextTurn() Time {
	turns := m.rank
	if m.betterNodeExists {
		turns += betterNodeTurns
	}
	if m.standby.probeAll {
		// Peers that come first may be starting too, and not have joined yet.
		turns += min(m.listed-m.rank, extraTurnLimit)
	}
	return max(m.standby.quietSince+m.timing.suspect+m.cutOffWait()+time.Duration(turns)*m.timing.turn, m.standby.notBefore, m.nextBurstTime())
}

// startBurst first probes the VIP that answered last, which ends most bursts. It probes the
// first VIP last, so that nodes that probe at the same time see each other.
func (m *Machine) startBurst() {
	s := &m.standby
	s.plan = append(s.plan[:0], s.answer.vip)
	if others := len(m.config.VIPs) - 1; s.probeAll {
		for i := range 2 * others {
			s.plan = append(s.plan, 1+i%others)
		}
	}
	for range burstProbes - 1 {
		s.plan = append(s.plan, 0)
	}
	m.noteUnanswered()
	m.probeTest.waiting = false // it would count the burst's answers
	m.phase, s.sent, s.started, s.next = probing, 0, m.now, m.now
}

func (m *Machine) tickBurst() {
	s := &m.standby
	if s.sent == len(s.plan) {
		switch {
		case !m.due(s.next):
		case m.now < m.claimDelayUntil():
			m.vipInUse(m.claimDelay.announced)
			s.notBefore = min(s.notBefore, m.claimDelayUntil())
		default:
			m.take(m.claimReason())
			m.backOffAfterReturn()
		}
		return
	}
	vip := s.plan[s.sent]
	if !m.due(max(s.next, m.nextSendTime(vip, burstLimit))) {
		return
	}
	if m.config.Ask != AskByTCP {
		m.transmit(Probe, vip)
	}
	switch {
	case m.config.Ask == AskByNeighbor:
	case s.sent == 0:
		m.do(Action{Op: Connect, VIP: vip})
	default:
		// The gossip port may be what is blocked.
		m.do(Action{Op: ConnectAllPorts, VIP: vip, Paths: m.pathsToAsk(vip)})
	}
	s.sent++
	switch {
	case s.sent == len(s.plan):
		s.next = m.now + m.timing.lastWait
		if !m.probesArrive() && s.inUse {
			// Without gossip, standbys can see each other only by their probes.
			s.next += time.Duration(m.listed-m.rank) * m.timing.lastWait
		}
	case s.sent == 1 && s.inUse:
		// The nodes' slow probes are not synchronized, so the first node to get no answer may not be next in line.
		s.next = m.now + m.timing.probeGap + time.Duration(min(m.rank, extraTurnLimit))*slowProbe
		if m.betterNodeExists {
			s.next += slowProbe
		}
	default:
		s.next = m.now + m.timing.probeGap
	}
}

func (m *Machine) claimReason() string {
	switch {
	case m.lastHolder.name == "" || m.lastHolder.boot == m.config.Boot:
		return "nothing else answered for it"
	case m.lastHolder.released:
		return m.lastHolder.name + " released it: " + m.lastHolder.reason
	case m.hearsHolder():
		return m.lastHolder.name + " could send but not receive"
	default:
		return m.lastHolder.name + " stopped answering"
	}
}

func (m *Machine) standbySaw(sighting Sighting) {
	switch sighting.Kind {
	case Answered:
		m.countAnswer(sighting.VIP)
		m.probeAnswered, m.lastHolder.probePending = true, false
		m.probeTest.noteAnswer(sighting.MAC == m.lastHolder.mac)
		if !m.trustsAnswers() {
			return
		}
		m.noteUse(sighting.VIP)
		if sighting.MAC == m.claimDelay.holderMAC {
			m.claimDelay.holderMAC = MAC{}
		}
		// The answer may arrive after the burst was deferred, or was already answered by TCP.
		if s := &m.standby; m.phase == probing || s.deferrals > 0 || s.inUse && s.answer == (answer{vip: sighting.VIP}) {
			m.vipInUse(answer{vip: sighting.VIP, mac: sighting.MAC})
		}
	case Claimed:
		m.noteUse(sighting.VIP)
		if sighting.MAC == m.claimDelay.holderMAC || m.isolated.ongoing {
			m.claimDelay.announced, m.claimDelay.announcedAt = answer{vip: sighting.VIP, mac: sighting.MAC}, m.now
		}
		if sighting.MAC != m.acceptedOffer.mac && sighting.VIP == 0 {
			m.acceptedOffer = acceptedOffer{}
		}
		switch {
		case m.phase == waiting:
			m.delayProbeAfterClaim(sighting.MAC)
		case sighting.MAC == m.lastHolder.mac:
			m.deferBurst() // it may be able to send and not receive
		default: // any use of the address is an answer (RFC 5227, 2.1.1)
			m.vipInUse(answer{vip: sighting.VIP, mac: sighting.MAC})
		}
	case Probed:
		if m.config.VIPs[sighting.VIP].Is4() {
			m.overheard.spend(m.now)
		}
		// A slow probe expects an answer, so it races with other nodes only once one has gone unanswered.
		racing := !m.standby.inUse || m.standby.sent > 1
		if racing && sighting.MAC.lowerThan(m.link.MACs[sighting.VIP]) {
			m.deferBurst()
		}
	}
}

// delayProbeAfterClaim delays the next probe when a holder that gossip does not reach first
// announces. Its ARP budget is spent by then, and every standby is about to probe.
func (m *Machine) delayProbeAfterClaim(claimant MAC) {
	s := &m.standby
	if !m.hearsHolder() && claimant != m.lastHolder.mac && claimant != s.claimant {
		s.claimant, s.notBefore = claimant, m.now+m.slowProbeInterval()
	}
}

// deferBurst stops a burst for long enough that another node can finish its own.
func (m *Machine) deferBurst() {
	s := &m.standby
	if m.phase == probing && s.deferrals < deferralLimit {
		s.deferrals++
		m.phase, s.notBefore = waiting, m.now+m.timing.turn*time.Duration(len(s.plan))/burstProbes
	}
}

// vipInUse enforces the main rule: no node takes the VIP while something answers for it.
func (m *Machine) vipInUse(found answer) {
	s := &m.standby
	s.unknownHost = m.lastHolder.released || found.mac != m.lastHolder.mac && found.mac != MAC{}
	s.probeAll = s.probeAll || s.unknownHost
	s.answer, s.inUse, s.deferrals = found, true, 0
	m.phase, s.notBefore = waiting, max(s.started+m.slowProbeInterval(), m.now+m.timing.probeGap)
}

// slowProbeInterval makes later nodes probe less often, since every reply counts against the
// holder's switch port. Without gossip only the list of peers gives the order, and the
// holder's budget has room for one probe from each node in a window.
func (m *Machine) slowProbeInterval() time.Duration {
	place, step := m.rank, slowProbe
	if m.now-m.lastHolder.heard > 2*holderMemory {
		place, step = m.listed, budgetWindow
	}
	return min(time.Duration(max(place-1, 1))*step, slowestProbe)
}
