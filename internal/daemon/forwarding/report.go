package forwarding

import (
	"net"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/gossip"
)

// replyListBytes bounds the lists that may come in a reply, for which the other node does not wait long.
const replyListBytes = 128 << 10

// Request is what one Forwarder sends another. The reply is a Report. All of these are a format between releases.
type Request struct {
	Report Report    `json:"report"`
	Evict  *Eviction `json:"evict,omitempty"`
}

// Report is a node's whole state, as one other node needs it. So any report may be lost.
type Report struct {
	From netip.Addr `json:"from"`
	// Run is when the sender's program began, and Seq numbers its reports.
	Run uint64 `json:"run"`
	Seq uint64 `json:"seq"`
	// Problem is why its kernel does not forward.
	Problem   string     `json:"problem,omitempty"`
	Stopping  bool       `json:"stopping,omitempty"`
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// HasFlows means that it has some, or may get some at any moment.
	HasFlows bool `json:"hasFlows,omitempty"`
	// List has all of its flows. It is left out if the receiver has it, which that node says in HasList.
	List    *gossip.Clients `json:"list,omitempty"`
	HasList uint64          `json:"hasList,omitempty"`
	// Knows is the receiver's Run, once the sender's kernel knows that node.
	Knows uint64 `json:"knows,omitempty"`
	// Lost are flows whose clients still wait, for the holder to wake.
	Lost *gossip.Clients `json:"lost,omitempty"`
	// Silent has the last reports of nodes whose flows go on without a daemon, for a receiver that has just started.
	Silent []Report `json:"silent,omitempty"`
}

// Endpoint is a service's port on one VIP.
type Endpoint struct {
	Address netip.AddrPort `json:"address"`
	Service string         `json:"service"`
	// Beside and MAC are the sender's own, on the VIP's interface.
	Beside netip.Addr       `json:"beside"`
	MAC    net.HardwareAddr `json:"mac"`
	// Backend has the addresses of the sender's own backend, and Server is where clients reach it.
	Backend []netip.AddrPort `json:"backend,omitempty"`
	Server  netip.AddrPort   `json:"server,omitzero"`
	Accepts bool             `json:"accepts,omitempty"`
	// Proven and Failure are the result of testing the way by the receiver. Neither is set before the first test.
	Proven  bool   `json:"proven,omitempty"`
	Failure string `json:"failure,omitempty"`
	Counts  Counts `json:"counts"`
}

// Counts are since the sender's program began, apart from Open. They are as in balancer.Tally.
type Counts struct {
	Open     int    `json:"open,omitempty"`
	Opened   uint64 `json:"opened,omitempty"`
	Sent     uint64 `json:"sent,omitempty"`
	Received uint64 `json:"received,omitempty"`
	Heard    uint64 `json:"heard,omitempty"`
	Drops    uint64 `json:"drops,omitempty"`
}

// Eviction asks for some flows to be reset. It quotes the receiver's latest report, so that a replay does nothing.
type Eviction struct {
	Run     uint64        `json:"run"`
	Seq     uint64        `json:"seq"`
	Service string        `json:"service"`
	Count   int           `json:"count"`
	MinAge  time.Duration `json:"minAge,omitempty"`
	Reason  string        `json:"reason"`
}

// report has no list. It needs mu.
func (f *Forwarder) report(to *peer) Report {
	f.outbox.seq++
	r := Report{From: f.view.cluster.Address, Run: f.outbox.run, Seq: f.outbox.seq, Stopping: f.stopping, HasList: to.list.Seq, Knows: to.applied}
	if to != f.self && to.report.Knows != f.outbox.run {
		r.Silent = f.silentReports()
	}
	if f.problem != nil {
		// The open flows go on for as long as the programs do.
		if r.Problem = f.problem.Error(); time.Since(f.applied) >= direct.Lifetime {
			return r
		}
	}
	for _, address := range f.sortedEndpoints() {
		e := f.endpoints[address]
		place, _ := f.placeOf(address.Addr())
		described := Endpoint{
			Address: address, Service: e.service, Beside: place.Address, MAC: place.MAC,
			Backend: e.backend, Server: e.server, Accepts: f.accepts(e), Counts: e.counts,
		}
		described.Proven, described.Failure = f.verdict(address, to)
		provenByAny, _ := f.verdict(address, f.self)
		r.Endpoints, r.HasFlows = append(r.Endpoints, described), r.HasFlows || e.counts.Open > 0 || described.Accepts && provenByAny
	}
	return r
}

func (f *Forwarder) silentReports() (reports []Report) {
	room := replyListBytes
	for _, p := range f.others() {
		if p.gone || p.isAttended() || !p.report.HasFlows || len(p.list.Packed) > room {
			continue
		}
		room -= len(p.list.Packed)
		reports = append(reports, p.lastReport())
	}
	return reports
}

func (r Report) endpoint(address netip.AddrPort) (Endpoint, bool) {
	if i := slices.IndexFunc(r.Endpoints, func(e Endpoint) bool { return e.Address == address }); i >= 0 {
		return r.Endpoints[i], true
	}
	return Endpoint{}, false
}

// says reports whether two reports are the same, apart from their numbers and from the counts that keep leaves out.
func (r Report) says(other Report, keep func(Counts) Counts) bool {
	essence := func(r Report) Report {
		r.Seq, r.HasList, r.List, r.Lost, r.Silent, r.Endpoints = 0, 0, nil, nil, nil, slices.Clone(r.Endpoints)
		for i := range r.Endpoints {
			r.Endpoints[i].Counts = keep(r.Endpoints[i].Counts)
		}
		return r
	}
	return reflect.DeepEqual(essence(r), essence(other))
}

func pack(connections []direct.Connection) *gossip.Clients {
	list := &gossip.Clients{}
	for _, c := range connections[:min(len(connections), gossip.ClientLimit)] {
		list.Add(c.Destination, c.Client)
	}
	return list
}

func unpack(list *gossip.Clients) (connections []direct.Connection) {
	if list != nil {
		for destination, client := range list.All {
			connections = append(connections, direct.Connection{Client: client, Destination: destination})
		}
	}
	return connections
}
