package direct

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/cpvip/cpvip/internal/nftable"
)

// nat gives the packets that the program has accepted to the node's own servers. The kernel translates a flow
// only while some NAT chain exists, so there are two tables with the same rules: an owned one, which
// "nft flush ruleset" spares, and a lasting one, which outlives the process.
type nat struct {
	port           uint16
	owned, lasting *nftable.Table
	// rules has the server for each endpoint.
	rules map[netip.AddrPort]netip.AddrPort
}

func lastingName(port uint16) string { return nftable.Name(port) + "_direct" }

func (n *nat) apply(endpoints []Endpoint) (err error) {
	rules := map[netip.AddrPort]netip.AddrPort{}
	for _, e := range endpoints {
		if e.Server.IsValid() {
			rules[e.Address] = e.Server
		}
	}
	changed := !maps.Equal(rules, n.rules)
	n.rules = rules
	n.forgetFlushed()
	if err = n.write(&n.owned, true, changed); err == nil {
		err = n.write(&n.lasting, false, changed)
	}
	if err != nil {
		return fmt.Errorf("it needs nftables with NAT: %w", err)
	}
	return nil
}

// write leaves the table nil after a failure, since the library's connection is then unusable.
func (n *nat) write(table **nftable.Table, owned, changed bool) (err error) {
	if *table == nil {
		name := lastingName(n.port)
		if owned {
			name += "_owned"
		}
		if *table, err = nftable.Open(name, owned); err != nil {
			return err
		}
	} else if !changed {
		return nil
	}
	t := *table
	// After the usual priority, so that NodePorts come first, and before steering.
	priority := nftables.ChainPriorityRef(*nftables.ChainPriorityNATDest + 5)
	chain := t.Conn.AddChain(&nftables.Chain{Table: t.Table, Name: "prerouting", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPrerouting, Priority: priority})
	t.Conn.FlushChain(chain)
	// Any rule that reads it keeps connection tracking on, for flows whose own rule has gone.
	t.Conn.AddRule(&nftables.Rule{Table: t.Table, Chain: chain, Exprs: []expr.Any{&expr.Ct{Register: 1, Key: expr.CtKeySTATE}}})
	for endpoint, server := range n.rules {
		t.Conn.AddRule(&nftables.Rule{Table: t.Table, Chain: chain, Exprs: slices.Concat(isAccepted(endpoint), nftable.DNAT(server))})
	}
	if err = t.Conn.Flush(); err != nil {
		_ = t.Conn.CloseLasting()
		*table = nil
	}
	return err
}

// isAccepted matches a TTL of zero, which no router passes on.
func isAccepted(endpoint netip.AddrPort) []expr.Any {
	var ttlField uint32 = 7
	if endpoint.Addr().Is4() {
		ttlField = 8
	}
	return append(nftable.ToAddress(endpoint.Addr()), nftable.Equals(binary.BigEndian.AppendUint16(nil, endpoint.Port())),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: ttlField, Len: 1}, nftable.Equals([]byte{0}))
}

// forgetFlushed has the lasting table written again, if it was flushed.
func (n *nat) forgetFlushed() {
	if n.lasting == nil {
		return
	}
	if rules, err := n.lasting.Conn.GetRules(n.lasting.Table, &nftables.Chain{Name: "prerouting"}); err != nil || len(rules) == 0 {
		_ = n.lasting.Conn.CloseLasting()
		n.lasting = nil
	}
}

func (n *nat) suspend() {
	for _, t := range []*nftable.Table{n.owned, n.lasting} {
		if t != nil {
			_ = t.Conn.CloseLasting()
		}
	}
}

func (n *nat) close() error {
	n.suspend()
	return nftable.Remove(lastingName(n.port))
}

// Doomed returns the VIPs whose flows would hang without the tables of the daemon with a private
// port. Flows go on while another program has NAT rules, as kube-proxy and most CNIs have.
func Doomed(privatePort uint16, vips []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(vips), func(vip netip.Addr) bool { return hasOtherNAT(privatePort, vip) })
}

func hasOtherNAT(privatePort uint16, vip netip.Addr) bool {
	family, legacy := nftables.TableFamilyIPv6, "/proc/net/ip6_tables_names"
	if vip.Is4() {
		family, legacy = nftables.TableFamilyIPv4, "/proc/net/ip_tables_names"
	}
	if names, _ := os.ReadFile(legacy); slices.Contains(strings.Fields(string(names)), "nat") {
		return true
	}
	conn := new(nftables.Conn)
	chains, _ := conn.ListChains()
	return slices.ContainsFunc(chains, func(c *nftables.Chain) bool {
		if c.Type != nftables.ChainTypeNAT || strings.HasPrefix(c.Table.Name, nftable.Name(privatePort)) ||
			c.Table.Family != family && c.Table.Family != nftables.TableFamilyINet {
			return false
		}
		// The library fails on an expression that it does not know, which is a rule all the same.
		rules, err := conn.GetRules(c.Table, c)
		return len(rules) > 0 || err != nil
	})
}

// Remove clears what a dead daemon has left, and reports whether there was anything. It resets the flows that cannot go on.
func Remove(privatePort uint16, vips []netip.Addr) (found bool, err error) {
	labels, err := findLabels(privatePort)
	// A kernel without nftables has no table.
	_, noTable := new(nftables.Conn).ListTableOfFamily(lastingName(privatePort), nftables.TableFamilyINet)
	if len(labels) == 0 && noTable != nil {
		return false, err
	}
	return true, errors.Join(err, removeAll(labels), abortTranslated(Doomed(privatePort, vips)), nftable.Remove(lastingName(privatePort)))
}
