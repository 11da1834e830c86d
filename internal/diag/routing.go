package diag

import "slices"

// IsAboutRouting reports whether a code is one of those below.
func IsAboutRouting(code string) bool {
	return slices.ContainsFunc(aboutRouting.kinds, func(kind Kind) bool { return kind.Code == code })
}

// RoutedWithoutPeers is for the daemon, doctor and validate alike.
func RoutedWithoutPeers() Finding {
	return NoPeers.New("the VIP is announced to routers, and the config lists no peers")
}

// Routed networks.
var (
	BGPNoRouter = aboutRouting.define(Kind{Code: "bgp-no-router", Severity: Failure,
		Cause: "No entry of `bgp.routers` applies to this node, or its `passwordFile` cannot be used.",
		Why:   "This node cannot announce the VIP to that router.",
		Fix:   "Add this node's address to the `nodes` of its routers."})
	BGPBlocked = aboutRouting.define(Kind{Code: "bgp-blocked", Severity: Failure,
		Cause: "A router refuses connections to its BGP port, or does not answer them.",
		Why:   "That router does not learn the route to this node.",
		Fix:   "Start BGP on the router, and allow this node to reach its TCP port 179."})
	BGPWrongPassword = aboutRouting.define(Kind{Code: "bgp-wrong-password", Severity: Failure,
		Cause: "A router does not answer connections that are signed with the password. A firewall that drops the port looks the same.",
		Why:   "That router does not learn the route to this node.",
		Fix:   "Put the router's password in `passwordFile`, and run `cpvip reload`. If it is right, allow this node to reach the router's BGP port."})
	BGPWrongAS = aboutRouting.define(Kind{Code: "bgp-wrong-as", Severity: Failure,
		Cause: "A router has another AS number than the config says, or expects another from this node.",
		Why:   "That router does not learn the route to this node.",
		Fix:   "Make the numbers agree, in `bgp` or on the router."})
	BGPSessionDown = aboutRouting.define(Kind{Code: "bgp-session-down", Severity: Failure,
		Cause: "A router accepts the connection and closes it, or has ended the session.",
		Why:   "That router does not learn the route to this node.",
		Fix:   "Check that the router has this node as a neighbor, and read its log."})
	BGPSessionTaken = aboutRouting.define(Kind{Code: "bgp-session-taken", Severity: Failure,
		Cause: "Another program on this host, such as Calico or Cilium, has a session with the router. cpvip leaves it alone.",
		Why:   "A router takes one session from each address.",
		Fix:   "Set `announce: route`, and let that program announce the VIP. Or give cpvip another `source` address."})
	BGPFamilyMissing = aboutRouting.define(Kind{Code: "bgp-family-missing", Severity: Failure,
		Cause: "No session can carry the route of an IPv4 or an IPv6 VIP.",
		Why:   "Clients do not reach that VIP on this node.",
		Fix:   "Add a router of the VIP's family. Or turn that family on in the router's session, and give this node an address of it."})
	BFDDown = aboutRouting.define(Kind{Code: "bfd-down", Severity: Warning,
		Cause: "A BGP session with `bfd: true` is established, and BFD is not up.",
		Why:   "The router keeps a dead node's route for the whole hold time.",
		Fix:   "Turn on BFD for this neighbor on the router, and allow UDP port 3784 in both directions, or 4784 if the router is not on the node's link."})
	RouteFiltered = aboutRouting.define(Kind{Code: "route-filtered", Severity: Failure,
		Cause: "This node holds the VIP, and a test packet for the VIP does not come back from a router.",
		Why:   "That router sends its clients to another node, or nowhere.",
		Fix:   "Let the router accept the VIP's /32 or /128 from every node, and prefer the shorter AS path."})
	NoPeers = aboutRouting.define(Kind{Code: "no-peers", Severity: Warning,
		Cause: "`announce` is `bgp` or `route`, and the config has no `peers`.",
		Why:   "New nodes that start at the same moment each take the VIP, and never find each other.",
		Fix:   "List every node in `peers`."})
	VIPInSubnet = aboutRouting.define(Kind{Code: "vip-in-subnet", Severity: Warning,
		Cause: "`announce` is `bgp` or `route`, and the VIP is in the subnet of one of this node's interfaces.",
		Why:   "Hosts in that subnet ask for the VIP by ARP or NDP and not through a router, and no node answers.",
		Fix:   "Choose a VIP outside every subnet, or give those hosts a route to it through a router. If all nodes share that subnet, remove `announce`."})
	RouteNotPreferred = aboutRouting.define(Kind{Code: "route-not-preferred", Severity: Warning,
		Cause: "This node is a standby, and its routers send the VIP's packets to it and not to the holder.",
		Why:   "Its clients are served. But they are reset when the routes change, and are not woken if this node dies.",
		Fix:   "Let the routers accept the holder's route, and choose by AS path length, MED or the node's own local preference."})
)
