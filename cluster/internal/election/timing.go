package election

import (
	"math"
	"time"

	"github.com/cpvip/cpvip/internal/netif"
)

const (
	never   = Time(math.MaxInt64 / 4)
	longAgo = -never
)

const (
	// ConnectTimeout ends a Connect before its SYN is sent again, and before the next Connect.
	ConnectTimeout = 900 * time.Millisecond
	// CheckTimeout is how long the connects of a Check may take.
	CheckTimeout = 350 * time.Millisecond
	// PeerTimeout is the same for CheckConnectivity and Retest.
	PeerTimeout = 400 * time.Millisecond
	// FirstBackoff is how long a node is passed over after the first time that it held the VIP and could not serve.
	FirstBackoff = 2 * time.Minute
)

const (
	// safeLease is a little shorter than the address's lifetime, which the kernel may round down.
	safeLease     = netif.LeaseTime - 100*time.Millisecond
	renewInterval = netif.LeaseTime / 3
	// retryInterval follows a failed renewal or announcement.
	retryInterval = 200 * time.Millisecond
	// faultLimit failures in a row make a holder look for a successor.
	faultLimit = 3
	// faultMemory is how long a node that failed comes last.
	faultMemory = 10 * time.Second

	// After burstProbes unanswered probes, the VIP counts as free.
	burstProbes = 3
	// slowProbe is the interval between probes while something answers them.
	slowProbe    = time.Second
	slowestProbe = 5 * time.Second
	// deferralLimit keeps a host that can send but not receive from blocking every burst.
	deferralLimit = 2
	// betterNodeTurns keep a worse node from winning because a better one is a little late.
	betterNodeTurns = 3
	// extraTurnLimit bounds the wait for peers that come first and may never start.
	extraTurnLimit = 3
	// holderMemory is how long status still shows a holder without heartbeats while its kernel answers.
	holderMemory = 5 * time.Second

	// After connectMisses failed connects, connectInterval apart, a standby probes even though heartbeats arrive.
	connectInterval = time.Second
	connectMisses   = 3

	// The successor runs a probe test soon after a holder appears, and then rarely.
	probeTestDelay    = 2 * time.Second
	probeTestInterval = time.Minute
	// A result needs probeTestStreak tests in a row, since frames can be lost or unrelated. An
	// answer to a probe that the holder never saw needs only proxyARPStreak.
	probeTestStreak = 3
	proxyARPStreak  = 2

	// A standby checks the services at the first heartbeat after each checkInterval. After
	// a miss it retries at once, up to fastRetryMisses times.
	checkInterval   = 900 * time.Millisecond
	fastRetryMisses = 10
	interceptPause  = time.Minute
	// askedPaths is how many services' ports a burst tries.
	askedPaths = 4
	// A standby reports checkMisses misses in a row. With 1% packet loss, that happens by chance once in months.
	checkMisses = 4
	// confirmMisses is how long reports must continue before the holder hands over.
	confirmMisses = 700 * time.Millisecond
	// A client that connected within recentClientWindow, and so after the first miss, overrides a report.
	recentClientWindow = 600 * time.Millisecond
	// clientProofTime is how long a client counts as proof for a service whose checks a firewall drops.
	clientProofTime = time.Minute
	// Each back-off lasts four times as long as the last, backoffSteps times over.
	backoffSteps   = 4
	retestInterval = time.Second
	retestStreak   = 3

	// A holder that is being probed checks its connectivity after isolationQuiet without
	// contact. It releases the VIP after isolationRounds failed checks.
	isolationQuiet  = 1200 * time.Millisecond
	isolationRounds = 3
	// isolationRetry is the first back-off before it does so again.
	isolationRetry = 10 * time.Second

	// A member's host is dead after deathPings unanswered pings, the last deathProbes of them with a
	// probe. A holder sends witnessPatience more while it looks for a witness, among witnessLimit members.
	deathPings      = 4
	deathProbes     = 2
	witnessPatience = 2
	witnessLimit    = 2
	// deathMargin is how much longer than failoverTime that may take.
	deathMargin = 90 * time.Millisecond
	// cutOffRecovery is how long the members may take to answer again once this node's link is back.
	cutOffRecovery = 3 * time.Second

	// recoveryTime is how long a node that has failed must stay healthy.
	recoveryTime = 30 * time.Second
	restartLimit = 3
	// cutOffDelay is longer than the outages of a flapping link.
	cutOffDelay = 2 * time.Second

	// rivalSearch is the interval of a holder's probes while a peer is missing. After a long
	// partition they find a rival sooner than heartbeats, which wait for the kernel's next ARP
	// request. With conflictSettle, two holders then become one within 2 s.
	rivalSearch   = 700 * time.Millisecond
	conflictRound = 500 * time.Millisecond
	// After conflictSettle the higher MAC yields; after conflictLimit both do.
	conflictSettle = time.Second
	conflictLimit  = 3 * time.Second
	// isolationWait is added to both when a holder may first have to detect that its own IP is broken.
	isolationWait = 2500 * time.Millisecond
	// oneWayWait outlasts the first announcements of a rival that cannot receive, which look like answers.
	oneWayWait = 6 * time.Second
	// clientPause is a gap between clients that a dead link would explain.
	clientPause = 300 * time.Millisecond
	// heldLongerMargin is how much longer one idle holder must have held the VIP for both to agree that it was first.
	heldLongerMargin = 100 * time.Millisecond
	defendInterval   = 100 * time.Millisecond

	offerInterval = 100 * time.Millisecond
	// offerTimeout outlasts a successor's wait for its ARP budget.
	offerTimeout = 1300 * time.Millisecond
	// offerCandidates bounds how long a stopping daemon looks for a successor.
	offerCandidates = 3
	// handoverRetry separates the handovers that a holder starts by itself.
	handoverRetry = 2 * time.Second
	// returnRetry is the first back-off after a handover that did not last.
	returnRetry = 10 * time.Second
	// noBackendLimit is how long a holder may lack a backend that a peer has.
	noBackendLimit = 10 * time.Second
	// noServerLimit is the same for a local service. It lets the others make their next check, since servers that share a database fail together.
	noServerLimit = 1300 * time.Millisecond

	announceInterval = 10 * time.Second
	// claimDelayTime is long enough for a live holder to announce again.
	claimDelayTime = announceInterval + 1500*time.Millisecond
	// isolationGrace shortens the claim delay to slowestProbe, in case no other node takes the VIP.
	isolationGrace      = claimDelayTime - slowestProbe
	isolationExtraDelay = 2500 * time.Millisecond
)

// announceGaps separate the first rounds of announcements, in case one is lost.
var announceGaps = [...]time.Duration{250 * time.Millisecond, time.Second, time.Second, 2 * time.Second}

// timing divides failoverTime. At 500 ms, counting from the last heartbeat, the
// successor probes at 250, 340 and 430 ms and claims at 460 ms, which leaves
// the rest for the claim to reach the clients.
type timing struct {
	heartbeat time.Duration
	// suspect is the silence that starts a burst.
	suspect time.Duration
	// probeGap separates the probes, and lastWait follows the final one.
	probeGap, lastWait time.Duration
	// turn is how long a node waits for each node ahead of it.
	turn time.Duration
	// pause is how late a timer must be to show that this process or host was paused.
	pause time.Duration
	// fresh is how long an arrival or a heartbeat counts as proof for a service. It spans a few lost checks.
	fresh time.Duration
	// probeTestWait is the wait for a heartbeat that was sent after a probe.
	probeTestWait time.Duration
	// A holder pings each member every pingInterval, and every pingGap while it does not answer.
	// At 500 ms, it finds a death within 590 ms, and a silence of up to 300 ms is none.
	pingInterval, pingGap time.Duration
}

func newTiming(failover time.Duration) timing {
	gap := min(failover*18/100, 200*time.Millisecond)
	burst := (burstProbes-1)*gap + gap/3
	heartbeat := min(failover/4, time.Second)
	pingGap := failover / 5
	return timing{
		pingGap:       pingGap,
		pingInterval:  failover + deathMargin - (deathPings-1)*pingGap - gap/3,
		heartbeat:     heartbeat,
		fresh:         1500*time.Millisecond + 4*heartbeat,
		probeTestWait: max(heartbeat, 200*time.Millisecond),
		suspect:       failover*92/100 - burst,
		probeGap:      gap,
		lastWait:      gap / 3,
		turn:          burst + gap/3,
		pause:         min(max(failover/4, 50*time.Millisecond), time.Second),
	}
}
