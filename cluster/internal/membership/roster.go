package membership

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/gossip"
)

const (
	// stampInterval is how old a record's time may get before it is renewed, and the file written.
	stampInterval = 5 * time.Minute
	// backendMemory is how long a node's backends are kept after the last sign of it or of them. It
	// outlasts a reboot. After that, the address may be another machine's.
	backendMemory = 15 * time.Minute
	// departureMemory is how long a departure is kept beyond ForgetAfter, so that a stale record cannot undo it.
	departureMemory = 7 * 24 * time.Hour

	// clockTolerance is the difference between two clocks from which it is corrected.
	clockTolerance = 10 * time.Second

	// surgeTime is how long a rollout may take from adding a node to deleting the old one.
	surgeTime = 6 * time.Hour
	// pairTime tells the rollout of a single node from a cluster of two, whose nodes start together.
	pairTime = 5 * time.Minute
	// moveTime is how long a node's old address may seem alive after it has joined at a new one.
	moveTime = 30 * time.Second
)

// roster has every node that is or lately was in the cluster. The members exchange it and save it, so they agree on
// who is missing, also after a restart. Which of its nodes are alive is for each member to see.
type roster map[netip.Addr]gossip.MemberRecord

// records returns them in the order in which the nodes joined.
func (r roster) records() []gossip.MemberRecord {
	return slices.SortedFunc(maps.Values(r), func(a, b gossip.MemberRecord) int {
		return cmp.Or(cmp.Compare(a.Joined, b.Joined), a.Host.Compare(b.Host))
	})
}

// shifted returns records in the time of a clock that is ahead by offset, and with no time in that clock's future.
// Otherwise one machine that starts with a wrong clock would make every node look new, or just seen.
func shifted(records []gossip.MemberRecord, offset time.Duration, now time.Time) []gossip.MemberRecord {
	if offset.Abs() < clockTolerance {
		offset = 0 // it may only be the message's delay
	}
	records = slices.Clone(records)
	for i := range records {
		for _, stamp := range []*int64{&records[i].Joined, &records[i].Seen, &records[i].Served} {
			if *stamp != 0 {
				*stamp = min(*stamp+offset.Milliseconds(), now.UnixMilli())
			}
		}
	}
	return records
}

// merge takes what another member knows, and reports whether a node came or went.
func (r roster) merge(records []gossip.MemberRecord) (changed bool) {
	for _, theirs := range records {
		ours := r[theirs.Host]
		if !theirs.Valid() {
			continue
		}
		kept := ours
		if cmp.Or(cmp.Compare(theirs.Version, ours.Version), cmp.Compare(theirs.Departure, ours.Departure), cmp.Compare(theirs.Name, ours.Name)) > 0 {
			kept = theirs
		}
		if ours.Valid() && ours.Name == theirs.Name {
			kept.Joined, kept.Seen, kept.Served = min(ours.Joined, theirs.Joined), max(ours.Seen, theirs.Seen), max(ours.Served, theirs.Served)
		}
		r[theirs.Host], changed = kept, changed || kept.Version != ours.Version
	}
	return changed
}

func (r roster) write(record gossip.MemberRecord, now time.Time) {
	record.Version = max(now.UnixMilli(), record.Version+1) // counting up covers a wrong clock
	r[record.Host] = record
}

// join records a node that has just been seen to start or return.
func (r roster) join(host netip.Addr, meta gossip.Meta, now time.Time) {
	record, name := r[host], gossip.Truncate(meta.Name)
	// A node at a missing one's address takes its place, and so is no newcomer that could replace another.
	if !record.Valid() || record.Name != name && record.Departure != "" {
		record.Joined = now.UnixMilli()
	}
	record.Host, record.Name, record.Release = host, name, gossip.Truncate(meta.Release)
	record.Departure, record.ReplacedBy, record.Seen = "", "", now.UnixMilli()
	r.write(record, now)
}

// see renews a node's Seen, if that is older than age.
func (r roster) see(host netip.Addr, now time.Time, age time.Duration) {
	if record, known := r[host]; known && now.Sub(time.UnixMilli(record.Seen)) >= age {
		record.Seen = now.UnixMilli()
		r[host] = record
	}
}

func (r roster) depart(host netip.Addr, why gossip.Departure, now time.Time) {
	if record, known := r[host]; known && record.Departure != why {
		record.Departure = why
		r.write(record, now)
	}
}

func isExpected(record gossip.MemberRecord, now time.Time, forgetAfter time.Duration) bool {
	return record.Departure == "" && now.Sub(time.UnixMilli(record.Seen)) < forgetAfter
}

func lastSign(record gossip.MemberRecord) time.Time {
	return time.UnixMilli(max(record.Seen, record.Served))
}

// replaceMissing pairs missing nodes with the newcomers that have taken their places. Each newcomer replaces one.
// Both lists are in the order of joining.
func (r roster) replaceMissing(alive, missing []gossip.MemberRecord, now time.Time) {
	size := len(alive) + len(missing)
	for _, old := range missing {
		records := r.records()
		underWay := slices.ContainsFunc(records, func(other gossip.MemberRecord) bool {
			return other.Departure == gossip.Replaced && between(other.Seen, old.Seen) < surgeTime
		})
		for i, newcomer := range alive {
			label := fmt.Sprintf("%s (%s)", newcomer.Name, newcomer.Host)
			spent := slices.ContainsFunc(records, func(other gossip.MemberRecord) bool { return other.ReplacedBy == label })
			// A rollout adds the new node first. That shows as an even size, which a control plane does not keep.
			even := size%2 == 0 && i == len(alive)-1
			surged := len(alive)%2 == 1 && (underWay || even) && (len(alive) > 1 || between(old.Joined, newcomer.Joined) > pairTime)
			// One that took the place of a failed newcomer is itself the extra node.
			if (!spent || surged && even && len(alive) > 1) && replaces(newcomer, old, surged) {
				old.Departure, old.ReplacedBy = gossip.Replaced, label
				r.write(old, now)
				size--
				break
			}
		}
	}
}

// replaces reports whether a newcomer came after a missing node was lost, or in time to take its place.
func replaces(newcomer, old gossip.MemberRecord, surged bool) bool {
	overlap := between(newcomer.Joined, old.Seen)
	return newcomer.Joined > old.Joined && (overlap < 0 || newcomer.Name == old.Name && overlap < moveTime || surged && overlap < surgeTime)
}

func between(from, to int64) time.Duration { return time.Duration(to-from) * time.Millisecond }

// prune drops the records that no member needs any more, and the oldest beyond the limit.
func (r roster) prune(now time.Time, forgetAfter time.Duration) {
	maps.DeleteFunc(r, func(_ netip.Addr, record gossip.MemberRecord) bool {
		return now.Sub(lastSign(record)) > forgetAfter+departureMemory
	})
	for len(r) > gossip.RosterLimit {
		delete(r, slices.MinFunc(r.records(), func(a, b gossip.MemberRecord) int { return lastSign(a).Compare(lastSign(b)) }).Host)
	}
}
