package bfd

import (
	"math/rand/v2"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
)

const (
	// Multiplier is how many packets in a row a router must miss.
	Multiplier = 3
	// slowInterval is the least that a session may send at while it is not up.
	slowInterval = time.Second
)

// machine is the state of a session in asynchronous mode (RFC 5880, 6.8). It has no clock or socket.
type machine struct {
	Saved
	diagnostic wire.DiagnosticType
	// wanted is the configured interval. While polling, before is the one that the router may still go by.
	wanted, before time.Duration
	polling        bool
	sent, heard    time.Time
	// jitter shortens the next interval, in percent.
	jitter int64
}

// Saved is a session that the next program goes on with. It is a format between releases.
type Saved struct {
	State                 wire.StateType
	Own, Remote           uint32
	SourcePort            uint16
	Interval              time.Duration
	RemoteSend, RemoteGap time.Duration
	RemoteMultiplier      uint8
}

func newMachine(interval time.Duration) machine {
	return machine{wanted: interval, Saved: Saved{State: wire.StateDown, Own: 1 + rand.Uint32N(1<<32-1), Interval: interval, RemoteGap: time.Microsecond}}
}

func (m *machine) up() bool { return m.State == wire.StateUp }

// followInterval starts a poll sequence when the configured interval has changed.
func (m *machine) followInterval() {
	if m.wanted != m.Interval && !m.polling {
		m.before, m.Interval, m.polling = m.Interval, m.wanted, m.up()
	}
}

func (m *machine) ownInterval() time.Duration {
	if !m.up() {
		return max(m.Interval, slowInterval)
	}
	return m.Interval
}

// nextSend is far off if the router wants no packets.
func (m *machine) nextSend() time.Time {
	if m.RemoteGap == 0 {
		return m.sent.Add(time.Hour)
	}
	interval := m.ownInterval()
	if m.polling {
		interval = min(interval, m.before)
	}
	return m.sent.Add(max(interval, m.RemoteGap) * time.Duration(100-m.jitter) / 100)
}

// expiry is when the router's silence ends the session. It is zero while the session is down.
func (m *machine) expiry() time.Time {
	if m.State == wire.StateDown {
		return time.Time{}
	}
	interval := m.Interval
	if m.polling {
		interval = max(interval, m.before)
	}
	return m.heard.Add(time.Duration(m.RemoteMultiplier) * max(interval, m.RemoteSend))
}

// packet returns what to send now. final makes it the answer to a poll, which does not count as a periodic packet.
func (m *machine) packet(now time.Time, final bool) wire.BFDHeader {
	if !final {
		m.sent, m.jitter = now, rand.Int64N(26)
	}
	return wire.BFDHeader{
		Version: 1, Diagnostic: m.diagnostic, State: m.State, Poll: m.polling && !final, Final: final, DetectTimeMultiplier: Multiplier,
		MyDiscriminator: m.Own, YourDiscriminator: m.Remote,
		DesiredMinTxInterval: uint32(m.ownInterval().Microseconds()), RequiredMinRxInterval: uint32(m.Interval.Microseconds()),
	}
}

// accepts has the rules of RFC 5880, 6.8.6.
func (m *machine) accepts(p wire.BFDHeader) bool {
	forUs := p.YourDiscriminator == m.Own || p.YourDiscriminator == 0 && p.State <= wire.StateDown
	return forUs && p.Version == 1 && p.DetectTimeMultiplier != 0 && p.MyDiscriminator != 0 && !p.Multipoint && !p.AuthPresent
}

// receive reports whether the packet says that the path has failed. A router on which BFD is turned off says no such thing.
func (m *machine) receive(now time.Time, p wire.BFDHeader) (failed bool) {
	m.heard, m.Remote, m.RemoteMultiplier = now, p.MyDiscriminator, p.DetectTimeMultiplier
	m.RemoteSend, m.RemoteGap = time.Duration(p.DesiredMinTxInterval)*time.Microsecond, time.Duration(p.RequiredMinRxInterval)*time.Microsecond
	m.polling = m.polling && !p.Final
	switch {
	case p.State == wire.StateAdminDown && m.State != wire.StateDown:
		m.fall(wire.DiagnosticNeighborSignaledSessionDown)
	case p.State == wire.StateDown && m.up():
		m.fall(wire.DiagnosticNeighborSignaledSessionDown)
		return true
	case p.State == wire.StateDown && m.State == wire.StateDown:
		m.State, m.sent = wire.StateInit, time.Time{}
	case p.State == wire.StateInit && !m.up(), p.State == wire.StateUp && m.State == wire.StateInit:
		m.before = m.ownInterval()
		m.State, m.diagnostic, m.polling, m.sent = wire.StateUp, wire.DiagnosticNoDiagnostic, true, time.Time{}
	}
	return false
}

// expire reports whether a session that was up has failed.
func (m *machine) expire() (failed bool) {
	failed, m.Remote = m.up(), 0
	m.fall(wire.DiagnosticControlDetectionTimeExpired)
	return failed
}

func (m *machine) fall(why wire.DiagnosticType) {
	m.State, m.diagnostic, m.polling, m.sent = wire.StateDown, why, false, time.Time{}
}
