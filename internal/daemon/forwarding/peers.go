package forwarding

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/gossip"
)

const (
	// A node whose daemon is not heard keeps its flows until its backends too have been silent for forgetAfter.
	// That time runs only while this node has heard a peer or a client within connectedFor, since it may be cut off.
	forgetAfter  = time.Minute
	connectedFor = 15 * time.Second
	// settleTime is how long a new daemon waits to hear of every node, before it resets packets that no node takes.
	settleTime = 3 * time.Second
)

// peer is a node, as this one knows it. This node is also a peer of itself.
type peer struct {
	address netip.Addr
	member  string
	alive   bool
	// report is the latest, which came at heard. Before the first, mac is from the neighbor table.
	report Report
	list   gossip.Clients
	heard  time.Time
	mac    net.HardwareAddr
	// applied is the Run that the kernel knows of.
	applied uint64
	// lastSign is when it was last known to be up. gone means that its flows have been given up.
	lastSign time.Time
	gone     bool
	// dying means that they are about to be.
	dying bool
	// counted is the report that the balancer's counts include.
	counted Report

	// told is the last report that it has answered.
	told             Report
	asked            time.Time
	busy, unanswered bool
}

func (p *peer) name() string { return cmp.Or(p.member, p.address.String()) }

func (p *peer) isFresh() bool { return !p.gone && time.Since(p.heard) < freshFor }

// isAttended is false for a node whose daemon has stopped. Nobody counts or ends its flows there.
func (p *peer) isAttended() bool { return p.isFresh() && !p.report.Stopping }

// lastReport has its list. It says Stopping if the daemon has died, since whoever takes it cannot tell its age.
func (p *peer) lastReport() Report {
	r := p.report
	r.From, r.List, r.Stopping = p.address, new(p.list), !p.isAttended()
	return r
}

func (p *peer) open(address netip.AddrPort) int {
	if e, found := p.report.endpoint(address); found && !p.gone {
		return e.Counts.Open
	}
	return 0
}

// take refuses a report that is late or replayed. A clock that was set back only delays a restarted node.
func (p *peer) take(r Report) bool {
	if r.Run != 0 && (r.Run == p.report.Run && r.Seq <= p.report.Seq || r.Run < p.report.Run && p.isFresh()) {
		return false
	}
	if r.List != nil {
		p.list = *r.List
	} else if r.Run == 0 {
		p.list = gossip.Clients{}
	}
	r.List, r.Lost, r.Silent, r.Problem = nil, nil, nil, gossip.Truncate(r.Problem)
	r.Endpoints = r.Endpoints[:min(len(r.Endpoints), direct.MaxEndpoints)]
	for i := range r.Endpoints {
		e := &r.Endpoints[i]
		e.Failure, e.Counts.Open = gossip.Truncate(e.Failure), max(e.Counts.Open, 0)
	}
	now := time.Now()
	p.report, p.heard, p.lastSign, p.gone, p.dying = r, now, now, false, false
	return true
}

// peerAt needs mu, as do all that follow.
func (f *Forwarder) peerAt(address netip.Addr) *peer {
	if f.peers[address] == nil {
		f.peers[address] = &peer{address: address, lastSign: time.Now()}
	}
	return f.peers[address]
}

func (f *Forwarder) others() []*peer {
	return slices.SortedFunc(maps.Values(f.peers), func(a, b *peer) int { return a.address.Compare(b.address) })
}

// answers doubts the holder that this node has replaced, until it is heard again.
func (f *Forwarder) answers(p *peer) bool {
	return p.isAttended() && (!f.holding || p.address != f.lastHolder || p.heard.After(f.heldSince))
}

func (f *Forwarder) everyone() []*peer { return append(f.others(), f.self) }

func (f *Forwarder) updatePeers() {
	seen := f.view.cluster
	members := slices.Concat(seen.Members, seen.Former)
	for _, p := range f.peers {
		p.alive = false
	}
	for _, m := range members {
		switch {
		case m.Address == seen.Address:
			f.self.address, f.self.member = m.Address, m.Name
		// One that has never been a member has no flows.
		case m.Address.IsValid() && m.Version != "" && !m.Lapsed:
			p := f.peerAt(m.Address)
			p.member, p.alive = m.Name, m.Alive
		}
	}
	delete(f.peers, seen.Address)
	for address, p := range f.peers {
		if !p.gone && !p.isFresh() {
			f.watchSilent(p)
		}
		if p.gone && !slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Address == address && !m.Lapsed }) {
			delete(f.peers, address)
		}
		p.applied = p.report.Run
	}
}

func (f *Forwarder) watchSilent(p *peer) {
	answers := func(b backends.Backend) bool {
		isIts := b.IsOn([]netip.Addr{p.address}) || slices.ContainsFunc(p.report.Endpoints, func(e Endpoint) bool { return slices.Contains(e.Backend, b.Address) })
		return isIts && b.Report.State != health.Silent && b.Report.State != health.Refusing
	}
	for _, all := range f.view.backends {
		if slices.ContainsFunc(all, answers) || time.Since(f.connected) > connectedFor {
			p.lastSign = time.Now()
		}
	}
	if time.Since(p.lastSign) > forgetAfter {
		f.giveUp(p)
	} else if p.heard.IsZero() && p.mac == nil {
		p.mac = f.host.NeighborMAC(p.address)
	}
}

// isSettled reports whether every node that may have flows is known.
func (f *Forwarder) isSettled() bool {
	return f.state.Settled || time.Since(f.started) > settleTime ||
		len(f.peers) > 0 && !slices.ContainsFunc(f.others(), func(p *peer) bool { return p.heard.IsZero() })
}

// node describes a peer to the kernel. One that has not been heard may still have flows, from before this daemon began.
func (f *Forwarder) node(p *peer) direct.Node {
	node := direct.Node{Address: p.address, MACs: map[netip.Addr]net.HardwareAddr{}, HasFlows: !p.gone && (p.report.HasFlows || p.heard.IsZero())}
	for _, e := range p.report.Endpoints {
		node.MACs[e.Address.Addr()] = e.MAC
	}
	if p.heard.IsZero() && p.mac != nil {
		for _, vip := range f.config.VIPs {
			node.MACs[vip] = p.mac
		}
	}
	return node
}
