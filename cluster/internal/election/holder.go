package election

import (
	"net/netip"

	"github.com/cpvip/cpvip/internal/events"
)

// holdState is the state of a holder, from taking the VIP to releasing it.
type holdState struct {
	reason string
	mac    MAC
	// added means that the address has been added to the interface.
	added bool
	// firstSeq rejects the tickets from before this node took the VIP.
	firstSeq uint64
	// renewing is when the Hold now under way was asked for.
	renewed, renewing        Time
	nextRenew, nextHeartbeat Time
	renewFailures            int
	// adopted means that the address was left by the daemon's last run.
	adopted bool
	// replacedHolder is the holder that went silent before this one claimed, if any.
	replacedHolder        MAC
	probes, announcements uint64

	contacts
	paths []pathEvidence
	// reporters has each standby's latest report, so that a replay counts for nothing.
	reporters map[netip.Addr]Ticket
	// unreachable has the services that other nodes cannot connect to, and confirmed those
	// for which that has lasted confirmMisses.
	unreachable, confirmed ServiceSet

	// keepUntil delays the handover of a drained holder.
	keepUntil                                    Time
	noBackendSince, nextAutoHandover, nextRetest Time
	retests                                      map[netip.Addr]retest
	// Other holders' heartbeats came from rivalSince to rivalHeard.
	rivalSince, rivalHeard, yieldingSince Time
	verdicts                              map[MAC]verdict

	isolation isolation
	hostWatch hostWatch
	announcer announcer
	conflict  conflict
	handover  handover
}

// releaseInfo says why the VIP is being released, and to whom.
type releaseInfo struct {
	reason string
	// contested means that rival has the VIP too.
	contested bool
	rival     MAC
	// cutOff means that this node turned out to be off the LAN. isolated means that ARP worked and IP did not.
	cutOff, isolated bool
	successor        netip.Addr
	token            uint64
	// cause is the successor's reason for holding.
	cause string
}

func (m *Machine) take(reason string) {
	claimed := m.phase == probing
	m.phase, m.acceptedOffer, m.vetting = holding, acceptedOffer{}, vetting{}
	m.hold = holdState{
		reason: reason, mac: m.link.MACs[0], renewed: m.now, noBackendSince: never,
		contacts: contacts{lastClient: longAgo, lastContact: longAgo}, paths: newPathEvidence(m.services),
		rivalHeard: longAgo,
		isolation:  isolation{probedAt: longAgo, claimed: longAgo, answered: longAgo, began: longAgo},
		conflict:   conflict{askedAt: longAgo, defendedAt: longAgo, missedAt: longAgo, next: never},
	}
	var replaced netip.Addr
	if !m.lastHolder.released {
		m.hold.replacedHolder = m.lastHolder.mac
		if claimed && !m.hearsHolder() {
			replaced = m.lastHolder.address
		}
	}
	m.startHostWatch(replaced)
	m.routeTaken(claimed)
	m.renew()
}

func (m *Machine) renew() {
	m.hold.renewing, m.hold.nextRenew = m.now, m.now+renewInterval
	m.do(Action{Op: Hold})
}

// Held reports the result of a Hold.
func (m *Machine) Held(now Time, err error) {
	m.advance(now)
	hold := &m.hold
	if m.phase != holding {
		return
	}
	if err != nil {
		m.failed("cannot hold the VIP", err)
		hold.renewFailures++
		hold.nextRenew = now + retryInterval
		if !hold.added || hold.renewFailures >= faultLimit {
			m.release(releaseInfo{reason: "it cannot hold the address"})
		}
		return
	}
	hold.renewed, hold.renewFailures = hold.renewing, 0
	if hold.added {
		return
	}
	hold.added, hold.firstSeq = true, m.seq
	m.term++
	m.transitions++
	m.standby.probeAll = false
	m.lastHolder = lastHolder{address: m.view.Self, name: m.self.Name, boot: m.config.Boot, reason: hold.reason, since: now, heard: longAgo}
	m.rerank()
	// Announce first, so that the clients that are woken answer to this node.
	hold.announcer.urgent = true
	m.reannounce()
	m.tickAnnouncer()
	m.sendHeartbeat()
	m.do(Action{Op: Wake})
	m.logAbout(events.Holder(m.self.Name).ByThisNode(), "%s took the VIP: %s", m.self.Name, hold.reason)
}

func (m *Machine) sendHeartbeat() {
	hold := &m.hold
	if !hold.unreachable.IsZero() {
		m.updateReachability()
	}
	hold.nextHeartbeat = m.now + m.timing.heartbeat
	m.broadcast(Message{
		Kind: Heartbeat, MAC: m.link.MACs[0], Probes: hold.probes, Announcements: hold.announcements,
		HeldFor: m.now - m.lastHolder.since, Reason: hold.reason, Evidence: m.ownEvidence(),
	})
}

func (m *Machine) tickHolder() {
	hold := &m.hold
	if !hold.added {
		return
	}
	// A heartbeat goes with each renewal, so that the two share a wake-up.
	renewing := m.due(hold.nextRenew)
	if renewing || m.due(hold.nextHeartbeat) {
		m.sendHeartbeat()
	}
	if renewing {
		m.renew()
	}
	m.tickConflict()
	m.tickAnnouncer()
	m.tickIsolation()
	m.tickHostWatch()
	if hold.handover.active() {
		m.tickHandover()
	} else {
		m.tickAutoHandover()
	}
}

func (m *Machine) holderLinkChanged(moved bool) {
	switch {
	case !m.link.Up:
		m.release(releaseInfo{reason: "its link is down"})
	case m.link.Leased < len(m.config.VIPs) && m.hold.renewFailures == 0:
		m.logf("%s put the VIP back: something on the host removed it", m.self.Name)
		m.renew()
		m.reannounce()
	case moved:
		m.reannounce()
	}
}

func (m *Machine) release(why releaseInfo) {
	m.phase, m.pendingRelease = releasing, why
	m.do(Action{Op: Release})
}

// Released reports the result of a Release.
func (m *Machine) Released(now Time, err error) {
	m.advance(now)
	why := m.pendingRelease
	if err != nil {
		// The lease will end it. Until then the successor must probe like any other.
		m.failed("cannot remove the VIP", err)
	} else if why.successor.IsValid() {
		// Twice, since a lost grant costs the clients a whole failover.
		for range 2 {
			m.send(why.successor, Message{Kind: Grant, Token: why.token, Reason: why.cause})
		}
	}
	if m.hold.added {
		if !why.successor.IsValid() {
			m.broadcast(Message{Kind: VIPReleased, MAC: m.hold.mac, Reason: why.reason, Contested: why.contested})
		}
		m.transitions++
		m.lastHolder.released = true
		if m.routed() {
			m.routeReleased(why)
		} else {
			m.do(Action{Op: Evict})
		}
		m.logAbout(m.releaseTopic(why), "%s released the VIP: %s", m.self.Name, why.reason)
	}
	m.standby.probeAll = m.standby.probeAll || why.contested
	m.standBy()
	if m.hold.renewFailures > 0 {
		m.standby.notBefore = now + slowProbe
	}
	m.startClaimDelay(why)
	if why.successor.IsValid() {
		m.lastHandover.at = now
	}
	switch {
	case why.cutOff, why.isolated:
		m.flapping.cutOffUntil = now + recoveryTime
	case m.hold.renewFailures > 0 || m.hold.announcer.failures >= faultLimit:
		m.recordFailedHold(m.services.All(), true)
	case !m.hold.confirmed.IsZero():
		m.recordFailedHold(m.hold.unreachable, false)
	}
	switch {
	case m.stopping:
		m.phase = stopped
	case !m.eligible():
		m.phase = ineligible
	}
	m.rerank()
}

// releaseTopic makes a handover one event, which the successor words if it does take the VIP.
func (m *Machine) releaseTopic(why releaseInfo) events.Topic {
	if why.successor.IsValid() {
		return events.Holder(m.view.node(why.successor).Name)
	}
	return events.Release(m.self.Name).ByThisNode()
}
