package config

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

func (c *Config) readFollow(entry mapping) []string {
	list := entry.get("follow")
	list.refuseBlank()
	if list.nonEmpty() && entry.get("backends").nonEmpty() {
		list.fail("backends is set too", "keep one of the two: follow learns the backends from those nodes")
	}
	return distinct(list, MaxPeers, func(text string) (string, error) {
		node, err := ParseFollow(text)
		if address, _ := netip.ParseAddrPort(node); err == nil && slices.Contains(c.VIPs, address.Addr()) {
			err = &mistake{address.Addr().String() + " is the VIP", "list the nodes' own addresses"}
		}
		return node, err
	})
}

// ParseFollow reads HOST or HOST:PORT, and returns it with its port.
func ParseFollow(text string) (string, error) {
	node, err := ParseBackend(text)
	if err == nil && node.Port == APIServerPort {
		err = &mistake{quote(text) + " has the apiserver's port", "leave the port out, or write the one of that node's http.listen"}
	}
	return net.JoinHostPort(node.Host, strconv.Itoa(int(cmp.Or(node.Port, DefaultHTTPPort)))), err
}

// FollowHosts returns the hosts of Follow, without their ports.
func (s Service) FollowHosts() []string {
	hosts := make([]string, len(s.Follow))
	for i, node := range s.Follow {
		hosts[i], _, _ = net.SplitHostPort(node)
	}
	return hosts
}
