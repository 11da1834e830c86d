package drains

import (
	"errors"
	"math"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/internal/statedir"
)

// Saved is the content of the file. Later releases must be able to read it.
type Saved struct {
	// VIP identifies the cluster that the drains belong to. A plain balancer has none.
	VIP netip.Addr `json:"vip,omitzero"`
	// Others are its further VIPs, one of which may become the first.
	Others  []netip.Addr `json:"otherVIPs,omitempty"`
	Records []Record     `json:"records"`
}

// OpenFile passes the records in dir to restore, and from then on saves what current returns.
func OpenFile(dir *statedir.Dir, vips []netip.Addr, restore func([]Record), current func() []Record) *statedir.File[Saved] {
	var vip netip.Addr
	var others []netip.Addr
	if len(vips) > 0 {
		vip, others = vips[0], vips[1:]
	}
	isOurs := func(a netip.Addr) bool { return a == vip || slices.Contains(others, a) }
	return statedir.Open(dir, statedir.Format[Saved]{
		Name:    "drains.json",
		Version: 1,
		Current: func() Saved { return Saved{vip, others, append([]Record{}, current()...)} },
		Restore: func(saved Saved) error {
			switch {
			case saved.Records == nil, slices.ContainsFunc(saved.Records, isDamaged):
				return errors.New("it is damaged")
			case len(saved.Records) > 0 && !slices.ContainsFunc(append(saved.Others, saved.VIP), isOurs):
				return errors.New("it was written for another vip")
			}
			restore(saved.Records)
			return nil
		},
	})
}

// isDamaged reports whether a record would make the members reject this node's
// messages, or could never be replaced by a later one.
func isDamaged(r Record) bool {
	return !gossip.IsHost(r.Host) || r.Version < 1 || r.Version > math.MaxInt64/2
}
