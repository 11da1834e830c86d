package election

// Saved is what a suspended machine passes to the next program. The other nodes see one
// run of the daemon with a short stall. It is a format between releases.
type Saved struct {
	Seq, Term, Transitions uint64
	Found                  ProbeHandling
	FoundAt                Time
	Route                  Preference
	OutbidUntil            Time

	// The rest is set only for a holder.
	Holding                         bool
	Reason                          string
	Since, NextAnnouncement         Time
	FirstSeq, Probes, Announcements uint64
	ReplacedHolder                  MAC
	LastClient, LastContact         Time
	KeepUntil                       Time
	// Paths are those of the services with this digest.
	Services uint64
	Paths    []SavedPath
}

// SavedPath is a holder's evidence about one path.
type SavedPath struct {
	Checked, Used, Unsure Time
	Filtered              bool
}

// PrepareToSuspend gives the next program a whole lease, and the standbys a fresh heartbeat.
func (m *Machine) PrepareToSuspend(now Time) {
	if m.advance(now); m.phase == holding && m.hold.added {
		m.renew()
		m.sendHeartbeat()
	}
}

// Save returns the machine's state. Give it no input afterwards.
func (m *Machine) Save() Saved {
	s := Saved{Seq: m.seq, Term: m.term, Transitions: m.transitions, Found: m.probeTest.found, FoundAt: m.probeTest.foundAt}
	s.Route, s.OutbidUntil = m.route.sent, m.route.outbidUntil
	if hold := &m.hold; m.phase == holding && hold.added {
		s.Holding, s.Reason, s.Since, s.NextAnnouncement = true, hold.reason, m.lastHolder.since, hold.announcer.next
		s.FirstSeq, s.Probes, s.Announcements, s.ReplacedHolder = hold.firstSeq, hold.probes, hold.announcements, hold.replacedHolder
		s.LastClient, s.LastContact, s.KeepUntil, s.Services = hold.lastClient, hold.lastContact, hold.keepUntil, m.services.Digest
		for _, p := range hold.paths {
			s.Paths = append(s.Paths, SavedPath{p.checked, p.used, p.unsure, p.filtered})
		}
	}
	return s
}

// Resume goes on from a saved state, with the same Config.Boot. Call it after the
// services, the view and the link are first reported, and before any action is taken.
func (m *Machine) Resume(s Saved) {
	m.seq, m.term, m.transitions = s.Seq, s.Term, s.Transitions
	m.probeTest.found, m.probeTest.foundAt = s.Found, s.FoundAt
	if s.Holding && m.config.Routing == AllRoute && m.isStandby() && m.link.Leased == len(m.config.VIPs) {
		m.take(s.Reason)
	}
	if r := &m.route; s.Route != Withdrawn {
		r.sent, r.present, r.joined, r.keepUntil, r.outbidUntil = s.Route, true, true, never, s.OutbidUntil
	}
	if !s.Holding {
		return
	}
	hold := &m.hold
	hold.added, hold.adopted, hold.reason = true, false, s.Reason
	hold.firstSeq, hold.probes, hold.announcements, hold.replacedHolder = s.FirstSeq, s.Probes, s.Announcements, s.ReplacedHolder
	hold.lastClient, hold.lastContact, hold.keepUntil = s.LastClient, s.LastContact, s.KeepUntil
	hold.announcer = announcer{round: len(announceGaps), next: s.NextAnnouncement}
	if s.Services == m.services.Digest && len(s.Paths) == len(hold.paths) {
		for i, p := range s.Paths {
			hold.paths[i] = pathEvidence{checked: p.Checked, used: p.Used, unsure: p.Unsure, filtered: p.Filtered, missedSince: never}
		}
	}
	m.standby.probeAll = false
	m.lastHolder = lastHolder{address: m.view.Self, name: m.self.Name, boot: m.config.Boot, reason: s.Reason, since: s.Since, heard: longAgo}
	m.rerank()
	// SetLink has adopted the address if it is still here.
	if m.phase != holding {
		m.release(releaseInfo{reason: "it lost the address or its link during a restart"})
	}
}
