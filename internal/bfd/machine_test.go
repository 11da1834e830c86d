package bfd

import (
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
)

const interval = 150 * time.Millisecond

var epoch = time.Unix(1e9, 0)

// fromRouter asks for 100 ms in both directions.
func fromRouter(m *machine, state wire.StateType) wire.BFDHeader {
	return wire.BFDHeader{
		Version: 1, State: state, DetectTimeMultiplier: 3, MyDiscriminator: 7, YourDiscriminator: m.Own,
		DesiredMinTxInterval: 100_000, RequiredMinRxInterval: 100_000,
	}
}

// upMachine came up at epoch, and has ended its poll sequence.
func upMachine(t *testing.T) *machine {
	t.Helper()
	m := new(newMachine(interval))
	if first := m.packet(epoch, false); first.State != wire.StateDown || first.DesiredMinTxInterval < 1e6 {
		t.Fatalf("the first packet is %+v", first)
	}
	m.receive(epoch, fromRouter(m, wire.StateInit))
	if p := m.packet(epoch, false); p.State != wire.StateUp || !p.Poll || p.YourDiscriminator != 7 {
		t.Fatalf("the second packet is %+v", p)
	}
	final := fromRouter(m, wire.StateUp)
	final.Final = true
	m.receive(epoch, final)
	return m
}

func TestTheSlowerEndSetsThePace(t *testing.T) {
	m := upMachine(t)
	for range 100 {
		m.packet(epoch, false)
		if gap := m.nextSend().Sub(epoch); gap > interval || gap < interval*3/4 {
			t.Fatalf("the next packet follows after %v", gap)
		}
	}
	if got := m.expiry().Sub(epoch); got != 3*interval {
		t.Errorf("the session expires after %v", got)
	}
	slow := fromRouter(m, wire.StateUp)
	slow.DesiredMinTxInterval, slow.RequiredMinRxInterval, slow.DetectTimeMultiplier = 1e6, 2e6, 5
	m.receive(epoch, slow)
	if gap, expiry := m.nextSend().Sub(epoch), m.expiry().Sub(epoch); gap < 1500*time.Millisecond || expiry != 5*time.Second {
		t.Errorf("with a slow router, it sends after %v and expires after %v", gap, expiry)
	}
}

func TestALongerIntervalWaitsForTheRoutersAnswer(t *testing.T) {
	m := upMachine(t)
	m.wanted = time.Second
	m.followInterval()
	if p := m.packet(epoch, false); !p.Poll || m.nextSend().Sub(epoch) > interval {
		t.Errorf("it sent %+v, and sends again after %v", p, m.nextSend().Sub(epoch))
	}
}

func TestWhichEndsOfASessionAreFailures(t *testing.T) {
	for name, c := range map[string]struct {
		state  wire.StateType
		failed bool
	}{
		"the router hears nothing":        {wire.StateDown, true},
		"BFD is turned off on the router": {wire.StateAdminDown, false},
	} {
		m := upMachine(t)
		if failed := m.receive(epoch, fromRouter(m, c.state)); failed != c.failed || m.up() {
			t.Errorf("%s: failed is %t, and the state is %v", name, failed, m.State)
		}
	}
	if m := upMachine(t); !m.expire() || m.expire() {
		t.Error("silence is a failure once, while the session is up")
	}
}

func TestPacketsOfOtherSessionsAreIgnored(t *testing.T) {
	m := upMachine(t)
	for name, spoil := range map[string]func(*wire.BFDHeader){
		"another session's":  func(p *wire.BFDHeader) { p.YourDiscriminator++ },
		"up, and for nobody": func(p *wire.BFDHeader) { p.YourDiscriminator = 0 },
		"from nobody":        func(p *wire.BFDHeader) { p.MyDiscriminator = 0 },
		"no multiplier":      func(p *wire.BFDHeader) { p.DetectTimeMultiplier = 0 },
		"authenticated":      func(p *wire.BFDHeader) { p.AuthPresent = true },
	} {
		p := fromRouter(m, wire.StateUp)
		if before := m.accepts(p); !before {
			t.Fatal("a good packet is ignored")
		}
		if spoil(&p); m.accepts(p) {
			t.Errorf("this is accepted: %s", name)
		}
	}
}
