package racks

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/test/lab"
)

// Program is a routing daemon.
type Program interface {
	fmt.Stringer
	start(*Router) []*lab.Process
	// paths prints the router's routes to a prefix, with their attributes.
	paths(*Router, netip.Prefix) string
	resetSessions(*Router)
}

// Router is a host that forwards, with a routing daemon. Change its fields before Start or Reload.
type Router struct {
	*lab.Host
	AS        uint32
	Neighbors []*Neighbor
	// Learn makes it announce the routes in one of the kernel's tables, as a node's own daemon would. It then installs none.
	Learn int
	// Table is how many made-up routes BIRD has, for the neighbors with Export.
	Table int
	// Config replaces the config of BIRD or of bgpd that the other fields would give.
	Config string

	t         lab.TB
	program   Program
	id        int
	bfdMillis int
	processes []*lab.Process
}

// Neighbor is a session, as the router has it.
type Neighbor struct {
	Name           string
	Local, Address netip.Addr
	AS             uint32
	Password       string
	BFD            bool
	// Multihop is for BIRD only.
	Multihop bool
	// Reject filters its host routes, and Export sends it the router's own.
	Reject, Export bool
}

func (n *Network) bfdMillis() int {
	if n.options.FastBFD {
		return 100
	}
	return 1000
}

func (n *Network) newRouter(name string, program Program, as uint32, id int) *Router {
	host := lab.NewHost(n.t, name)
	host.Sysctl("net/ipv4/ip_forward", "1")
	host.Sysctl("net/ipv6/conf/all/forwarding", "1")
	return &Router{Host: host, AS: as, t: n.t, program: program, id: id, bfdMillis: n.bfdMillis()}
}

// OnNode returns a node's own routing daemon, with a session to each of its routers.
func (n *Network) OnNode(host *lab.Host, program Program) *Router {
	own := &Router{Host: host, t: n.t, program: program, bfdMillis: n.bfdMillis()}
	for _, router := range n.Routers {
		session := router.Neighbor(host.Name)
		own.AS, own.id = session.AS, 200+slices.Index(router.Neighbors, session)
		own.Neighbors = append(own.Neighbors, &Neighbor{
			Name: router.Name, Local: session.Address, Address: session.Local, AS: router.AS, BFD: session.BFD, Export: true,
		})
	}
	return own
}

// Neighbor returns the session with a host, or nil.
func (r *Router) Neighbor(name string) *Neighbor {
	if i := slices.IndexFunc(r.Neighbors, func(n *Neighbor) bool { return n.Name == name }); i >= 0 {
		return r.Neighbors[i]
	}
	return nil
}

// Start runs the daemon, and waits until it answers.
func (r *Router) Start() {
	r.t.Helper()
	r.processes = r.program.start(r)
}

// Stop ends the daemon in good order, which removes its routes.
func (r *Router) Stop() {
	r.t.Helper()
	for _, process := range slices.Backward(r.processes) {
		process.Stop()
	}
}

// ResetSessions ends every session, as an operator's command would.
func (r *Router) ResetSessions() {
	r.t.Helper()
	r.program.resetSessions(r)
}

// Paths prints every route that the daemon has to a VIP, with its attributes.
func (r *Router) Paths(vip netip.Addr) string {
	r.t.Helper()
	return r.program.paths(r, netip.PrefixFrom(vip, vip.BitLen()))
}

// NextHop returns where the kernel sends an address, or the zero address.
func (r *Router) NextHop(to netip.Addr) (next netip.Addr) {
	for _, route := range r.routesTo(to) {
		if via, ok := route.Via.(*netlink.Via); ok {
			route.Gw = via.Addr
		}
		next, _ = netip.AddrFromSlice(route.Gw)
	}
	return next.Unmap()
}

func (r *Router) routesTo(address netip.Addr) []netlink.Route {
	routes, _ := r.Netlink().RouteGet(address.AsSlice())
	return routes
}

// setGateway gives a host a default route in each family.
func setGateway(t lab.TB, host *lab.Host, router *lab.NIC) {
	t.Helper()
	for _, address := range router.Prefixes() {
		gateway := address.Addr()
		everywhere := &net.IPNet{IP: make(net.IP, gateway.BitLen()/8), Mask: net.CIDRMask(0, gateway.BitLen())}
		lab.Check(t, host.Netlink().RouteAdd(&netlink.Route{Dst: everywhere, Gw: gateway.AsSlice()}))
	}
}
