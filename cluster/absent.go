package cluster

import (
	"context"
	"encoding/json"
	"net/netip"

	"github.com/cpvip/cpvip/cluster/internal/membership"
)

// Forget says that a member which is not alive is gone for good, on every member. One
// that is among Settings.Peers stays missing, and one that comes back is a member again.
func (n *Node) Forget(ctx context.Context, member netip.Addr) { n.members.Forget(ctx, member) }

// NoteServing keeps missing and former members from becoming Lapsed. Call it at least once a
// minute, with those whose backends pass their checks.
func (n *Node) NoteServing(members []netip.Addr) { n.members.NoteServing(members) }

// Memory returns who is and was in the cluster. Save it for Remember. A dead member then
// stays missing across a restart, and the first VIP can be changed one node at a time.
func (n *Node) Memory() json.RawMessage {
	memory, _ := json.Marshal(n.members.Memory()) // no field's type can fail
	return memory
}

// Remember adds an earlier Memory, unless that is of a cluster with none of these VIPs. Call it before Run if possible.
func (n *Node) Remember(memory json.RawMessage) error {
	var decoded membership.Memory
	err := json.Unmarshal(memory, &decoded)
	if err == nil {
		n.members.Remember(decoded)
	}
	return err
}
