package cluster_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/cluster/gossip"
	"github.com/cpvip/cpvip/test/lab"
)

// leakChecked fails the package if a node leaves a goroutine behind.
type leakChecked struct{ *testing.M }

func (m leakChecked) Run() int {
	goleak.VerifyTestMain(m.M, goleak.IgnoreCurrent())
	return 0
}

func TestMain(m *testing.M) { lab.Main(leakChecked{m}) }

var (
	theVIP  = netip.MustParseAddr("127.0.77.100")
	secrets = []string{"a-long-random-secret"}
)

func address(number byte) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 77, number}) }

// unplugged is a Seat that never lets its node hold, which leaves only the gossip.
type unplugged struct{ emptyLAN }

func (s unplugged) Link() cluster.Link { return cluster.Link{Addresses: []netip.Addr{s.address}} }

func newNode(t *testing.T, number byte, port uint16) *cluster.Node {
	node, err := cluster.New(cluster.Options{
		Name: string('a' + rune(number-1)), Version: "1", VIPs: []netip.Addr{theVIP}, Port: port,
		Seat:     unplugged{emptyLAN{address: address(number)}},
		Settings: cluster.Settings{Peers: []string{"127.0.77.1"}, Secrets: secrets, FailoverTime: time.Second, ConfigHash: "9f2c"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return node
}

func startNode(t *testing.T, number byte, port uint16) *cluster.Node {
	node, ended := newNode(t, number, port), make(chan error)
	go func() { ended <- node.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	if err := node.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	return node
}

func TestAVisitJoinsNothing(t *testing.T) {
	node, peer := startNode(t, 1, 7650), netip.AddrPortFrom(address(1), 7650)
	got, err := gossip.PayVisit(peer, theVIP, secrets)
	if meta := got.Meta; err != nil || got.JoinErr != nil || !got.Pinged || meta.Name != "a" || meta.Release != "1" || meta.ConfigHash != "9f2c" || meta.Holding {
		t.Errorf("got %+v, %v", got, err)
	}
	if seen := node.Snapshot(); len(seen.Members) != 1 || len(seen.Dropped) > 0 {
		t.Errorf("the visit left a trace: %+v", seen)
	}
	for want, visit := range map[error]func() (gossip.Visit, error){
		gossip.ErrWrongSecret:  func() (gossip.Visit, error) { return gossip.PayVisit(peer, theVIP, []string{"another"}) },
		gossip.ErrOtherCluster: func() (gossip.Visit, error) { return gossip.PayVisit(peer, address(101), secrets) },
		gossip.ErrNotListening: func() (gossip.Visit, error) {
			return gossip.PayVisit(netip.AddrPortFrom(address(2), 7650), theVIP, secrets)
		},
	} {
		if got, err := visit(); !errors.Is(got.JoinErr, want) || got.Pinged || err != nil {
			t.Errorf("got %+v, %v; want %v", got, err, want)
		}
	}
}

func TestOneHostCannotShutTheMembersOut(t *testing.T) {
	node, peer := startNode(t, 1, 7653), netip.AddrPortFrom(address(1), 7653)
	stranger := net.Dialer{LocalAddr: &net.TCPAddr{IP: address(66).AsSlice()}}
	for range 200 {
		conn, err := stranger.Dial("tcp", peer.String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
	}
	if got, err := gossip.PayVisit(peer, theVIP, secrets); got.JoinErr != nil || err != nil || node.Snapshot().Dropped["overload"] == 0 {
		t.Errorf("got %+v, %v, with %v dropped", got, err, node.Snapshot().Dropped)
	}
}

func TestBusyGossipPortIsNamed(t *testing.T) {
	startNode(t, 1, 7651)
	if err := newNode(t, 1, 7651).Run(context.Background()); err == nil || !strings.Contains(err.Error(), "another gossipPort") {
		t.Errorf("got %v", err)
	}
}

func TestLaterWordOnADrainWins(t *testing.T) {
	node, hosts := startNode(t, 1, 7652), []netip.Addr{address(8), address(9)}
	// Within one millisecond, the clock cannot order them.
	for range 50 {
		if err := errors.Join(node.SetDrained(t.Context(), hosts, false), node.SetDrained(t.Context(), hosts, true)); err != nil {
			t.Fatal(err)
		}
	}
	if err := node.SetDrained(t.Context(), hosts[:1], false); err != nil || !slices.Equal(node.Drained(), hosts[1:]) {
		t.Errorf("%v are drained, %v", node.Drained(), err)
	}
}
