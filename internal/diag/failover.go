package diag

import (
	"net"
	"net/netip"
)

// These are the daemon's findings whose fix depends on what was seen.

// ForeignAddress reports a VIP that another program has put on this node.
func ForeignAddress(vip netip.Addr, device string, mac net.HardwareAddr) Finding {
	return AddressInUse.New("another program has put %s on this node's %s (%s), so cpvip leaves it alone", vip, device, mac).
		WithFix("Stop that program (keepalived, kube-vip). If it left the address behind, stop cpvip, run `cpvip cleanup --force`, and start cpvip.")
}

// HolderUnreachable reports a service whose ports cannot be reached on the holder.
func HolderUnreachable(holder, service, ports string) Finding {
	return ServiceUnreachable.New("%s holds the VIP, but new connections to %s do not reach it", holder, service).
		WithFix("Allow %s in its firewall.", ports)
}

// StandbyUnreachable reports a service whose ports could not be reached on an earlier holder.
func StandbyUnreachable(node, service, ports string) Finding {
	return CannotServe.New("new connections to %s did not reach %s when it held the VIP, so failovers skip it for a while", service, node).
		WithFix("Allow %s in its firewall, check its routes, and test it with `cpvip handover %s`.", ports, node)
}

// LearnedStateUnreadable reports a state file that holds no drains, so there are none to check.
func LearnedStateUnreadable(what, asidePath string, cause error) Finding {
	return StateUnreadable.New("the saved %s was not read (%v), and is learned again", what, cause).
		WithFix("Delete the renamed file, %s.", asidePath)
}

// CannotForwardDirectly reports a host whose kernel or privileges rule out direct forwarding.
func CannotForwardDirectly(cause string) Finding {
	return DirectFallback.New("this node relays all of its clients, since direct forwarding does not work here: %s", cause).
		WithFix("Use Linux 6.6 or later, with the shipped unit or a new `cpvip manifest`. Or remove `forwarding`.")
}
