package direct

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/cpvip/cpvip/internal/nftable"
)

// nat gives the packets that the program has accepted to the node's own servers. The kernel translates a flow
// only while some NAT chain exists, so there are two tables with the same rules: an owned one, which
// "nft flush ruleset" spares, and a lasting one, which outlives the process.
//
// The lasting one also has an empty chain for each program. Its name is how the next process finds that program.
type nat struct {
	port           uint16
	owned, lasting *nftable.Table
	// rules has the server for each endpoint.
	rules map[netip.AddrPort]netip.AddrPort
	// leftovers are the programs of an earlier process.
	leftovers []ebpf.ProgramID
}

func lastingName(port uint16) string { return nftable.Name(port) + "_direct" }

func (n *nat) apply(endpoints []Endpoint, programs []ebpf.ProgramID) (err error) {
	rules := map[netip.AddrPort]netip.AddrPort{}
	for _, e := range endpoints {
		if e.Server.IsValid() {
			rules[e.Address] = e.Server
		}
	}
	changed := !maps.Equal(rules, n.rules)
	n.rules = rules
	if n.owned == nil {
		if n.leftovers, _, err = readRecord(n.port); err != nil {
			return err
		}
	}
	if err = n.write(&n.owned, true, changed, nil); err == nil {
		err = n.write(&n.lasting, false, changed, slices.Concat(programs, n.leftovers))
	}
	if err != nil {
		return fmt.Errorf("it needs nftables with NAT: %w", err)
	}
	return nil
}

// write leaves the table nil after a failure, since the library's connection is then unusable.
func (n *nat) write(table **nftable.Table, owned, changed bool, programs []ebpf.ProgramID) (err error) {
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
	for _, id := range programs {
		t.Conn.AddChain(&nftables.Chain{Table: t.Table, Name: fmt.Sprint(recordPrefix(), id)})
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

// notice makes the next apply restore the lasting table, if it was flushed.
func (n *nat) notice() {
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

// recordPrefix has the boot's id, since a ruleset that was saved and restored names other programs by now.
func recordPrefix() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("program_%.8s_", boot)
}

// readRecord returns the programs that an earlier process has left attached, and whether its table is there.
func readRecord(port uint16) (programs []ebpf.ProgramID, found bool, err error) {
	chains, err := new(nftables.Conn).ListChainsOfTableFamily(nftables.TableFamilyINet)
	if err != nil {
		return nil, false, fmt.Errorf("it needs nftables with NAT: %w", err)
	}
	prefix := recordPrefix()
	for _, chain := range chains {
		if chain.Table.Name != lastingName(port) {
			continue
		}
		found = true
		if id, err := strconv.ParseUint(strings.TrimPrefix(chain.Name, prefix), 10, 32); err == nil {
			programs = append(programs, ebpf.ProgramID(id))
		}
	}
	if len(programs) > 0 {
		programs, err = stillAttached(programs)
	}
	return programs, found, err
}

// OutlivesClose reports whether the flows to a VIP would go on without the tables of the daemon with a
// private port. They do while another program has NAT rules, as kube-proxy and most CNIs have.
func OutlivesClose(privatePort uint16, vip netip.Addr) bool {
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
	programs, found, err := readRecord(privatePort)
	if !found {
		return false, nil //nolint:nilerr // A kernel without nftables has no table.
	}
	doomed := slices.DeleteFunc(slices.Clone(vips), func(vip netip.Addr) bool { return OutlivesClose(privatePort, vip) })
	_, detachErr := detachEverywhere(programs)
	return true, errors.Join(err, detachErr, abortTranslated(doomed), nftable.Remove(lastingName(privatePort)))
}
