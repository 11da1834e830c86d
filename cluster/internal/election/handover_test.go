package election

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/gossip"
)

var (
	holderAddress = netip.MustParseAddr("192.0.2.1")
	twoVIPs       = []netip.Addr{netip.MustParseAddr("192.0.2.100"), netip.MustParseAddr("192.0.2.101")}
)

// successor is a standby that gossip has told nothing about the holder.
type successor struct {
	*Machine
	seq uint64
}

func newSuccessor() *successor {
	self := netip.MustParseAddr("192.0.2.2")
	m := New(Config{VIPs: twoVIPs, Boot: 1, Random: func() uint64 { return 7 }, Settings: Settings{FailoverTime: 500 * time.Millisecond}})
	m.SetView(0, View{Self: self, Nodes: []Node{{Address: self, Alive: true, Eligible: true}}})
	m.SetLink(0, Link{Up: true, MACs: []MAC{{2}, {2}}})
	return &successor{Machine: m}
}

// hear delivers a message of the holder's a moment later, and returns what the successor does.
func (s *successor) hear(message Message) (ops []Op) {
	s.seq++
	message.From, message.Boot, message.Seq, message.Nonce, message.Token = holderAddress, 2, s.seq, 3, 7
	s.Receive(s.now+offerInterval/2, &message)
	for action, ok := s.Next(); ok; action, ok = s.Next() {
		ops = append(ops, action.Op)
	}
	return ops
}

func TestAnOfferSurvivesItsSendersFirstHeartbeat(t *testing.T) {
	s := newSuccessor()
	s.hear(Message{Kind: Offer, VIPs: s.digest})
	s.hear(Message{Kind: Heartbeat, VIPs: s.digest})
	if ops := s.hear(Message{Kind: Grant, VIPs: s.digest}); !slices.Contains(ops, Hold) {
		t.Errorf("the grant leads to %v", ops)
	}
}

func TestAVIPThatTheHolderLacksIsProbedBeforeTheHandover(t *testing.T) {
	for _, inUse := range []bool{false, true} {
		s := newSuccessor()
		offer := Message{Kind: Offer, VIPs: 99, Has: gossip.NewVIPList(twoVIPs[:1])}
		ops := s.hear(offer)
		if inUse {
			s.Observe(s.now, Sighting{Kind: Answered, VIP: 1, MAC: MAC{9}})
		}
		ops = slices.Concat(ops, s.hear(offer), s.hear(offer), s.hear(Message{Kind: Grant, VIPs: 99}))
		want := map[bool][]Op{false: {Probe, Probe, Send, Hold}, true: {Probe, Log}}[inUse]
		if !slices.Equal(ops, want) {
			t.Errorf("in use %v: it does %v, want %v", inUse, ops, want)
		}
	}
}
