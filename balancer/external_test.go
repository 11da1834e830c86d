package balancer

import (
	"net/netip"
	"slices"
	"testing"
)

func TestExternalConnectionsWeighLikeRelayedOnes(t *testing.T) {
	a, b := named(t, "a"), named(t, "b")
	r := newRig(t, nil, a, b)
	r.CountExternal("api", map[netip.AddrPort]Tally{a.Address: {Open: 3, Opened: 5, Sent: 70, Received: 900}})
	for range 3 {
		expect(t, r.dial(), "b")
	}
	got := r.counters()
	if a := got.Backends[0]; got.Connections != 6 || a.Connections != 3 || a.ConnectionsTotal != 5 || a.BytesSent != 70 || a.BytesReceived != 900 {
		t.Errorf("got %+v", got)
	}
	if shares := r.Shares("api"); len(shares) != 2 || shares[0].Relayed != 0 || shares[1].Relayed != 3 {
		t.Errorf("got %+v", shares)
	}

	r.CountExternal("api", nil)
	expect(t, r.dial(), "a")
	if got := r.counters(); got.Connections != 4 || got.Backends[0].ConnectionsTotal != 6 {
		t.Errorf("once they have ended: %+v", got)
	}
}

func TestSharesAreOnlyTheBestServingBackends(t *testing.T) {
	a, b := named(t, "a"), named(t, "b")
	backup, drained := Backend{Address: b.Address, Backup: true}, Backend{Address: b.Address, Drained: true}
	for _, test := range []struct {
		backends []Backend
		want     []netip.AddrPort
	}{
		{[]Backend{a, b}, []netip.AddrPort{a.Address, b.Address}},
		{[]Backend{a, backup}, []netip.AddrPort{a.Address}},
		{[]Backend{a, drained}, []netip.AddrPort{a.Address}},
		{[]Backend{a.in(Refusing), backup}, []netip.AddrPort{b.Address}},
		{[]Backend{a.in(Refusing), b.in(Unready)}, nil},
	} {
		var got []netip.AddrPort
		for _, share := range newRig(t, nil, test.backends...).Shares("api") {
			got = append(got, share.Address)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %v, want %v", test.backends, got, test.want)
		}
	}
}

func TestBackendThatDropsExternalClientsEndsAllShares(t *testing.T) {
	a, b := named(t, "a"), named(t, "b")
	r := newRig(t, nil, a, b)
	for open := range 3 {
		r.CountExternal("api", map[netip.AddrPort]Tally{a.Address: {Open: 2 * (open + 1), Opened: 3, Drops: 1, Received: 1}})
	}
	if got := r.counters().Backends[0]; got.Dropping || len(r.Shares("api")) != 2 {
		t.Errorf("it answered most of its clients: %+v", got)
	}
	r.CountExternal("api", map[netip.AddrPort]Tally{a.Address: {Opened: 3, Drops: 3}})
	eventually(t, "there is no share", func() bool { return len(r.Shares("api")) == 0 })
	r.CountExternal("api", map[netip.AddrPort]Tally{a.Address: {Opened: 1, Received: 1}})
	eventually(t, "both have a share", func() bool { return len(r.Shares("api")) == 2 })
}

func TestPreferredBackendIsTriedFirst(t *testing.T) {
	a, b := serve(t, echo), named(t, "b")
	r := newRig(t, nil, a.Backend, b)
	r.SetExternal(External{Prefer: func(Flow) netip.AddrPort { return a.Address }})
	for range 3 {
		expectEcho(t, r.dial())
	}
	_ = a.listener.Close()
	expect(t, r.dial(), "b")
}
