package steer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/nftable"
	"github.com/cpvip/cpvip/internal/reexec"
)

// dnat steers with a table of its own:
//
//	chain prerouting, output { tcp, and the destination is local: jump gate }
//	chain gate               { jump steer, only while switched on }
//	chain steer              { for each address: its ports dnat to it, on the private port }
type dnat struct {
	addresses []netip.Addr
	port      uint16
	name      string
	sets      []PortSet
	on        bool
	// wantOwner is false only in tests that simulate an old kernel.
	wantOwner bool

	// table is nil after a failure, and is then built again.
	table       *nftable.Table
	gate, steer *nftables.Chain
}

// OpenNFTables builds a table that sends each address's ports to port on that address.
func OpenNFTables(addresses []netip.Addr, port uint16) (Engine, error) {
	return openDNAT(addresses, port, nftable.Name(port), true)
}

// OpenSpareNFTables is OpenNFTables under another name, to steer while the usual table is replaced.
func OpenSpareNFTables(addresses []netip.Addr, port uint16) (Engine, error) {
	return openDNAT(addresses, port, spareName(port), true)
}

func openDNAT(addresses []netip.Addr, port uint16, name string, wantOwner bool) (Engine, error) {
	d := &dnat{addresses: addresses, port: port, name: name, sets: make([]PortSet, len(addresses)), wantOwner: wantOwner}
	if err := d.build(); err != nil {
		return nil, fmt.Errorf("it needs nf_tables with nat and fib for the inet family, from Linux 5.2: %w", err)
	}
	return d, nil
}

func (d *dnat) build() (err error) {
	_ = d.Close() // what is left of the last table goes with its socket, or is replaced
	if d.table, err = nftable.Open(d.name, d.wantOwner); err != nil {
		return err
	}
	conn := d.table.Conn
	d.gate = conn.AddChain(&nftables.Chain{Table: d.table.Table, Name: "gate"})
	d.steer = conn.AddChain(&nftables.Chain{Table: d.table.Table, Name: "steer"})
	for name, hook := range map[string]*nftables.ChainHook{"prerouting": nftables.ChainHookPrerouting, "output": nftables.ChainHookOutput} {
		// After the usual priority, so that NodePorts and hostPorts come first, as they do with BPF.
		priority := nftables.ChainPriorityRef(*nftables.ChainPriorityNATDest + 10)
		chain := conn.AddChain(&nftables.Chain{Table: d.table.Table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: priority})
		d.addRule(chain, append(nftable.IsTCP(),
			// A frozen daemon cannot switch off, but its address expires.
			&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true}, nftable.Equals(binary.NativeEndian.AppendUint32(nil, unix.RTN_LOCAL)),
			&expr.Verdict{Kind: expr.VerdictJump, Chain: d.gate.Name}))
	}
	d.queueGate()
	return d.commit(d.queuePorts())
}

func (d *dnat) SetPorts(sets []PortSet) error {
	d.sets = slices.Clone(sets)
	if d.table == nil || d.commit(d.queuePorts()) != nil {
		return d.build()
	}
	return nil
}

func (d *dnat) Switch(on bool) error {
	unchanged := on == d.on
	d.on = on
	switch {
	case d.table == nil:
	case !unchanged:
		if d.queueGate(); d.commit(nil) == nil && (!on || d.intact()) {
			return nil
		}
	case !on || d.intact():
		return nil
	}
	return d.build()
}

// intact reports whether the rules are still there. Nobody else can touch an owned table.
func (d *dnat) intact() bool {
	if d.table.Owned {
		return true
	}
	rules, err := d.table.Conn.GetRules(d.table.Table, d.gate)
	return err == nil && len(rules) > 0
}

func (d *dnat) queueGate() {
	d.table.Conn.FlushChain(d.gate)
	if d.on {
		d.addRule(d.gate, []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: d.steer.Name}})
	}
}

func (d *dnat) queuePorts() error {
	d.table.Conn.FlushChain(d.steer)
	for i, address := range d.addresses {
		var edges []nftables.SetElement
		for port, begins := range d.sets[i].edges() {
			edges = append(edges, nftables.SetElement{Key: binary.BigEndian.AppendUint16(nil, port), IntervalEnd: !begins})
		}
		if len(edges) == 0 {
			continue
		}
		ports := &nftables.Set{Table: d.table.Table, Anonymous: true, Constant: true, Interval: true, KeyType: nftables.TypeInetService}
		if err := d.table.Conn.AddSet(ports, edges); err != nil {
			return err
		}
		inSet := &expr.Lookup{SourceRegister: 1, SetName: ports.Name, SetID: ports.ID}
		d.addRule(d.steer, slices.Concat(nftable.ToAddress(address), []expr.Any{inSet}, nftable.DNAT(netip.AddrPortFrom(address, d.port))))
	}
	return nil
}

// commit discards the table after a failure, since the library's connection is then unusable.
func (d *dnat) commit(err error) error {
	if err == nil {
		err = d.table.Conn.Flush()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write the nftables rules: %w", err), d.Close())
	}
	return nil
}

func (d *dnat) addRule(chain *nftables.Chain, expressions []expr.Any) {
	d.table.Conn.AddRule(&nftables.Rule{Table: d.table.Table, Chain: chain, Exprs: expressions})
}

func (d *dnat) Close() error {
	if d.table == nil {
		return nil
	}
	table := d.table
	d.table = nil
	return table.Close()
}

func (d *dnat) Suspend() ([]int, error) {
	if d.table == nil {
		return nil, nil
	}
	table := d.table
	d.table = nil
	kept, err := reexec.Keep(table.Socket)
	if err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return []int{kept}, table.Conn.CloseLasting()
}

func spareName(port uint16) string { return nftable.Name(port) + "_spare" }

// RemoveTable removes the tables for a private port, if there are any.
func RemoveTable(port uint16) error {
	return errors.Join(nftable.Remove(nftable.Name(port)), nftable.Remove(spareName(port)), nftable.RemoveARP(nftable.Name(port)))
}
