package membership_test

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/test/lab"
)

// leakChecked fails the package if a membership leaves a goroutine behind.
type leakChecked struct{ *testing.M }

func (m leakChecked) Run() int {
	goleak.VerifyTestMain(m.M, goleak.IgnoreCurrent())
	return 0
}

func TestMain(m *testing.M) { lab.Main(leakChecked{m}) }

var (
	vips    = []netip.Addr{address(100)}
	secrets = []string{"a-long-random-secret"}
)

func address(number byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 78, number}) }

// start runs a membership with no election. Node 1 is named a, and node 2 is named b.
func start(t *testing.T, number byte, port uint16, peers ...string) (m *membership.Membership, stop func()) {
	name := string('a' + rune(number-1))
	m = membership.New(membership.Options{
		Meta: gossip.Meta{Name: name}, VIPs: vips, Port: port, Logger: zap.NewNop(),
		Settings:           membership.Settings{Peers: peers, Secrets: secrets},
		InterfaceAddresses: func() []netip.Addr { return []netip.Addr{address(number)} },
		OnChange:           func() {},
		Answer: func(_ context.Context, request gossip.Request) ([]byte, error) {
			if request.Body == nil {
				return nil, errors.New("empty request")
			}
			return append([]byte(name+" got "), request.Body...), nil
		},
	})
	ctx, cancel := context.WithCancel(t.Context())
	lab.Check(t, m.Start(ctx))
	var running sync.WaitGroup
	running.Go(func() { m.Run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return m, stop
}

// awaitOther waits until m knows exactly one other member, and that one meets the condition.
func awaitOther(t *testing.T, m *membership.Membership, what string, condition func(membership.Member) bool) {
	t.Helper()
	lab.Eventually(t, what, func() bool {
		others := m.Others()
		return len(others) == 1 && condition(others[0])
	})
}

func isAlive(member membership.Member) bool { return member.Alive }

func TestMembersShareServicesDrainsAndRequests(t *testing.T) {
	a, _ := start(t, 1, 7660)
	b, _ := start(t, 2, 7660, "127.0.78.1")
	awaitOther(t, a, "b joins", isAlive)

	api, web := membership.Service{Name: "api", VIPs: vips, FirstPort: 6443}, membership.Service{Name: "web", VIPs: vips, FirstPort: 443}
	b.PublishBackends(membership.NewCatalog([]membership.Service{web, api}, vips), membership.Backends{ByName: map[string]bool{"api": true, "web": false}})
	catalog := membership.NewCatalog([]membership.Service{api, web}, vips)
	awaitOther(t, a, "a learns that b has no backend for web", func(member membership.Member) bool {
		noBackend, _ := catalog.Unserved(member.Meta)
		return slices.Equal(catalog.NamesOf(noBackend), []string{"web"})
	})

	lab.Check(t, a.SetDrained(t.Context(), []netip.Addr{address(9)}, true))
	lab.Eventually(t, "b learns of the drain", func() bool { return b.Drains().Has(address(9)) })

	if reply, err := a.Ask(t.Context(), address(2), gossip.Request{Body: []byte("hello")}); err != nil || string(reply) != "b got hello" {
		t.Errorf("got %q, %v", reply, err)
	}
	if _, err := b.Ask(t.Context(), address(1), gossip.Request{}); err == nil || err.Error() != "empty request" {
		t.Errorf("got %v", err)
	}
}

func TestMissingMemberIsRejoined(t *testing.T) {
	// Neither node lists the other after the restart, so only a's memory of b brings them together.
	a, _ := start(t, 1, 7661)
	_, stop := start(t, 2, 7661, "127.0.78.1")
	awaitOther(t, a, "b joins", isAlive)
	stop()
	awaitOther(t, a, "b is missing", func(member membership.Member) bool {
		return !member.Alive && errors.Is(member.JoinErr, gossip.ErrNotListening)
	})
	lab.Check(t, a.SetDrained(t.Context(), []netip.Addr{address(9)}, true))

	b, _ := start(t, 2, 7661)
	awaitOther(t, a, "b is back", isAlive)
	awaitOther(t, b, "b knows a", func(member membership.Member) bool { return member.Alive && member.Meta.Name == "a" })
	lab.Eventually(t, "b learns of the drain that it missed", func() bool { return b.Drains().Has(address(9)) })
}

func TestAHolderIsFoundOnlyWhileItUsesTheLabel(t *testing.T) {
	a, stop := start(t, 1, 7663)
	a.Publish(func(meta *gossip.Meta) { meta.Holding = true })
	b, _ := start(t, 2, 7663, "127.0.78.1")
	awaitOther(t, b, "b knows the holder", func(member membership.Member) bool { return member.Meta.Holding })
	askB := func() (gossip.Meta, bool) {
		return gossip.FindHolder(t.Context(), netip.AddrPortFrom(address(2), 7663), vips[0], secrets)
	}
	if holder, found := askB(); !found || holder.Name != "a" {
		t.Errorf("got %+v, %v", holder, found)
	}
	// As for a new label, it closes the session without leaving.
	a.Suspend()
	stop()
	if holder, found := askB(); found {
		t.Errorf("b's word was taken for %s", holder.Name)
	}
}

func TestPeerNameThatResolvesToLoopbackIsThisNode(t *testing.T) {
	a, _ := start(t, 1, 7662, "localhost")
	lab.Eventually(t, "a is the only member", func() bool {
		self, members := a.Members()
		return self == address(1) && len(members) == 1 && members[0].Address == self
	})
}

func TestTheLastOfManyQuickChangesIsPublished(t *testing.T) {
	a, _ := start(t, 1, 7664)
	for round := range 200 {
		want := round%2 == 0
		for range 500 {
			a.Publish(func(meta *gossip.Meta) { meta.Faulty = !want })
			a.Publish(func(meta *gossip.Meta) { meta.Faulty = want })
		}
		lab.Eventually(t, "a says what is true", func() bool {
			seen, err := gossip.Inspect(netip.AddrPortFrom(address(1), 7664), vips[0], secrets)
			return err == nil && seen.JoinErr == nil && seen.Meta.Faulty == want
		})
	}
}
