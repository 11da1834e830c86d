// Package election decides which node holds the VIP. The nodes agree by gossip which one is next. Before
// that node takes the VIP, it checks by ARP, NDP or TCP that no machine still has it.
//
// A Machine has no clock, socket or goroutine. Its driver reports what has
// happened, calls Tick, performs the actions from Next, and repeats until none
// is left; then it sleeps until Deadline or the next event.
//
//	ineligible ⇄ waiting ⇄ probing → holding → releasing → waiting, ineligible or stopped
//	                └── granted, or adopted ──┘
package election

import (
	"hash/fnv"
	"slices"
)

type phase int

const (
	// An ineligible node has no link, or another program has put a VIP on it.
	ineligible phase = iota
	waiting
	probing
	holding
	releasing
	stopped
)

// Machine is one node's part in the election.
type Machine struct {
	config Config
	timing timing
	// digest is a hash of the list of VIPs.
	digest   uint64
	services Services

	now      Time
	deadline Time
	// pausedAt is when this process or host last resumed after a pause.
	pausedAt Time
	// fired tells Tick that a timer ran, and may have set others.
	fired   bool
	actions []Action
	taken   int

	link Link
	view View
	self Node
	// rank counts the nodes ahead of this one that could take the VIP now. listed counts all nodes ahead of it.
	rank, listed int
	// betterNodeExists means that a node counted in rank has a lower penalty, not only an earlier place.
	betterNodeExists bool
	// rankedUntil is when this node's own penalty expires.
	rankedUntil Time

	phase       phase
	stopping    bool
	seq, term   uint64
	transitions uint64
	// budget counts all ARP frames, sent those that the daemon sent, and replies those
	// that the kernel sent in answer to probes.
	budget, sent, replies budget
	// answers counts the replies to this node's probes, and overheard the probes of other
	// nodes. The holder's switch port pays for both.
	answers, overheard budget

	fault      fault
	failedHold failedHold
	// isolated is set after this node released the VIP because its IP did not work.
	isolated struct {
		backoff
		// ongoing means that no connect has been answered since.
		ongoing bool
		since   Time
	}
	// lastHandover is the latest handover from this node.
	lastHandover struct {
		at Time
		backoff
	}
	flapping flapping
	// everReached has the paths on which a VIP check from this node has ever reached a holder.
	everReached PathSet
	// resolved means that this host has connected to the VIP before, and so needs no ARP for it.
	resolved bool
	// probeAnswered means that a probe was ever answered, and so that the network does not drop them all.
	probeAnswered bool
	claimDelay    claimDelay
	// lastRivalRelease identifies the latest message about a release after a conflict, so that it is logged once.
	lastRivalRelease Ticket

	lastHolder     lastHolder
	standby        standby
	probeTest      probeTest
	checks         checks
	acceptedOffer  acceptedOffer
	vetting        vetting
	hold           holdState
	pendingRelease releaseInfo
	route          routeState
}

// fault is this node's latest failure to hold, probe or announce.
type fault struct {
	text  string
	until Time
}

// New returns a machine that does nothing until SetLink reports a usable link.
func New(config Config) *Machine {
	digest := fnv.New64a()
	for _, vip := range config.VIPs {
		_, _ = digest.Write(vip.AsSlice())
	}
	m := &Machine{
		digest:     digest.Sum64(),
		config:     config,
		timing:     newTiming(config.FailoverTime),
		deadline:   never,
		lastHolder: lastHolder{heard: longAgo},
		standby:    standby{probeAll: true},
		pausedAt:   longAgo,
		route:      newRouteState(),
		probeTest:  probeTest{foundAt: longAgo},
		flapping:   flapping{linkUntil: longAgo, cutOffUntil: longAgo, restartingUntil: longAgo},
	}
	m.lastHandover.at = longAgo
	return m
}

// Deadline returns when Tick is next due.
func (m *Machine) Deadline() Time { return m.deadline }

// Tick runs the timers. Report every waiting sighting first, since an unread answer makes the VIP look free.
func (m *Machine) Tick(now Time) {
	m.advance(now)
	for m.fired = true; m.fired; {
		m.fired, m.deadline = false, never
		if m.fault.text != "" && m.due(m.fault.until) {
			m.fault = fault{}
		}
		if m.due(m.rankedUntil) {
			m.rerank()
		}
		switch m.phase {
		case waiting, probing:
			m.tickStandby()
		case holding:
			m.tickHolder()
		case ineligible, releasing, stopped:
		}
		if m.routed() {
			m.tickRoute()
		}
	}
}

// due reports whether the time has come, and otherwise asks to be woken for it.
func (m *Machine) due(at Time) bool {
	if at <= m.now {
		m.fired = true
		return true
	}
	m.deadline = min(m.deadline, at)
	return false
}

// advance runs before every input, so that an expired lease or a pause is noticed first.
func (m *Machine) advance(now Time) {
	m.now = now
	paused := now-m.deadline > m.timing.pause
	if paused {
		m.deadline, m.pausedAt = now, now
	}
	switch {
	case m.phase == holding && now-m.hold.renewed >= safeLease:
		m.release(releaseInfo{reason: "it was paused for longer than the lease"})
	case m.phase == holding && paused:
		m.reannounce()
	case m.phase == probing && paused:
		// Another node may have taken the VIP meanwhile, so probe at least once more.
		m.standby.sent = min(m.standby.sent, len(m.standby.plan)-1)
	}
}

// Configure changes the settings.
func (m *Machine) Configure(now Time, settings Settings) {
	m.advance(now)
	m.config.Settings, m.timing = settings, newTiming(settings.FailoverTime)
}

// SetLink reports the state of the interfaces, whenever it changes.
func (m *Machine) SetLink(now Time, link Link) {
	m.advance(now)
	moved := !slices.Equal(m.link.MACs, link.MACs)
	if m.link.Up && !link.Up {
		m.flapping.linkUntil = now + recoveryTime
		m.rerank()
	}
	m.link = link
	m.noteRouteFault(link.CannotAnnounce)
	switch m.phase {
	case holding:
		m.holderLinkChanged(moved)
	case ineligible:
		if !m.eligible() {
			return
		}
		// Where standbys have the VIP too, a lease does not show that the last run held it.
		if link.Leased == len(m.config.VIPs) && m.transitions == 0 && m.config.Routing != AllRoute {
			m.take("its daemon restarted within the lease")
			m.hold.adopted, m.hold.lastContact = true, now
			return
		}
		m.standBy()
	case waiting, probing:
		if !m.eligible() {
			m.phase = ineligible
		}
	case releasing, stopped:
	}
}

func (m *Machine) eligible() bool { return m.link.Up && !m.link.Foreign }

// SetView reports the membership, whenever it changes.
func (m *Machine) SetView(now Time, view View) {
	m.advance(now)
	returned := slices.ContainsFunc(view.Nodes, func(node Node) bool {
		return node.Alive && !m.view.node(node.Address).Alive
	})
	m.view, m.self = view, view.node(view.Self)
	if m.lastHolder.boot == m.config.Boot {
		m.lastHolder.address = view.Self
	}
	if returned {
		m.isolated.ongoing = false
	}
	m.countRestarts()
	m.rerank()
	if m.phase == holding && returned {
		m.reannounce()
	}
}

// Observe reports a frame from another host.
func (m *Machine) Observe(now Time, sighting Sighting) {
	m.advance(now)
	switch m.phase {
	case waiting, probing:
		m.standbySaw(sighting)
	case holding:
		m.holderSaw(sighting)
	case ineligible, releasing, stopped:
	}
}

// Receive reports a message from another node.
func (m *Machine) Receive(now Time, message *Message) {
	m.advance(now)
	if message.Boot == m.config.Boot || m.phase == stopped {
		return
	}
	switch message.Kind {
	case Heartbeat:
		switch {
		case m.phase != holding:
			m.onHeartbeat(message)
		case m.routed():
			m.contest(message)
		default:
			m.onRivalHeartbeat(message)
		}
	case Contest:
		m.onContest(message)
	case VIPReleased:
		m.onVIPReleased(message)
	case Offer:
		m.onOffer(message)
	case Accept:
		m.onAccept(message)
	case Grant:
		m.onGrant(message)
	case Reported:
		m.onReport(message)
	case Restarting:
		m.onRestarting(message)
	}
}

// SendFailed reports that a probe or an announcement did not leave this host.
func (m *Machine) SendFailed(now Time, op Op, err error) {
	m.advance(now)
	switch {
	case op == Probe && m.phase == probing:
		// If the probe was never sent, the lack of an answer proves nothing.
		m.failed("cannot probe for the VIP", err)
		m.phase, m.standby.notBefore = waiting, now+slowProbe
	case op != Probe && m.phase == holding:
		m.failed("cannot announce the VIP", err)
		m.hold.announcer.retry(now)
	}
}

// failed logs a fault once, however often it repeats.
func (m *Machine) failed(what string, err error) {
	text := what + ": " + err.Error()
	if text != m.fault.text {
		m.logf("%s %s", m.self.Name, text)
	}
	m.fault = fault{text: text, until: m.now + faultMemory}
}

// Stop hands the VIP over if this node has it. State tells when that is done.
func (m *Machine) Stop(now Time) {
	m.advance(now)
	m.stopping = true
	switch m.phase {
	case holding:
		if !m.hold.handover.active() && !m.startHandover(m.candidates(anyNode), "is stopping", false) {
			m.release(releaseInfo{reason: "it is stopping"})
		}
	case ineligible, waiting, probing:
		m.phase = stopped
	case releasing, stopped:
	}
}
