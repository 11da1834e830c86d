package steer

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/cpvip/cpvip/internal/nftable"
)

// IgnoreARP keeps the host from answering ARP for the IPv4 addresses until undo is called or the process
// ends. Linux would answer for an address on lo too, and the sysctl against that covers all addresses.
func IgnoreARP(addresses []netip.Addr, port uint16) (undo func() error, err error) {
	if !slices.ContainsFunc(addresses, netip.Addr.Is4) {
		return func() error { return nil }, nil
	}
	t, err := nftable.OpenARP(nftable.Name(port))
	if err != nil {
		return nil, err
	}
	const inputHook, targetAddress = 0, 24
	chain := t.Conn.AddChain(&nftables.Chain{
		Table: t.Table, Name: "input", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookRef(inputHook), Priority: nftables.ChainPriorityFilter,
	})
	const operation, request = 6, 1
	for _, address := range addresses {
		// Replies pass, since the kernel may have asked for a router with the VIP as the sender.
		if address.Is4() {
			t.Conn.AddRule(&nftables.Rule{Table: t.Table, Chain: chain, Exprs: []expr.Any{
				&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: operation, Len: 2}, nftable.Equals([]byte{0, request}),
				&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: targetAddress, Len: 4}, nftable.Equals(address.AsSlice()),
				&expr.Verdict{Kind: expr.VerdictDrop},
			}})
		}
	}
	if err := t.Conn.Flush(); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t.Close, nil
}
