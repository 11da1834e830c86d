package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// Change is a key whose value differs between two configs.
type Change struct{ Key, Description string }

func (c Change) String() string { return c.Key + ": " + c.Description }

// Changes are in the order of the keys.
type Changes []Change

// Lines describes each change on a line of its own.
func (c Changes) Lines() (lines []string) {
	for _, change := range c {
		lines = append(lines, change.String())
	}
	return lines
}

// Keys returns the keys that changed.
func (c Changes) Keys() (keys []string) {
	for _, change := range c {
		keys = append(keys, change.Key)
	}
	return keys
}

// Diff describes each change from old to next, and names the changed keys
// that take effect only at a restart. It does not read secretFile.
func Diff(old, next *Config) (changes Changes, needRestart []string) {
	var d differences
	d.compare("", old.document(), next.document())
	// The document has no prefix lengths, since the first release did not hash them.
	if slices.Equal(old.VIPs, next.VIPs) && !slices.Equal(old.VIPPrefixes, next.VIPPrefixes) {
		d.note("vip", fmt.Sprintf("prefixes %v -> %v", old.VIPPrefixes, next.VIPPrefixes))
		d.needRestart = append(d.needRestart, "vip")
	}
	if !slices.Equal(old.Secrets, next.Secrets) {
		d.note("secret", "changed")
	}
	return d.changes, d.needRestart
}

type differences struct {
	changes     Changes
	needRestart []string
}

func (d *differences) note(key, change string) { d.changes = append(d.changes, Change{key, change}) }

// compare walks two documents of the same section.
func (d *differences) compare(prefix string, old, next document) {
	for i, s := range old {
		key, noted := prefix+s.name, len(d.changes)
		switch before := s.value.(type) {
		case document:
			after, _ := next[i].value.(document)
			d.compare(key+".", before, after)
		case []document:
			if after, _ := next[i].value.([]document); s.path == "services" {
				d.compareServices(before, after)
			} else {
				d.compareList(key, before, after)
			}
		default:
			switch from, to := fmt.Sprint(before), fmt.Sprint(next[i].value); {
			case reflect.DeepEqual(before, next[i].value):
			case s.has(private):
				d.note(key, "changed")
			default:
				d.note(key, fmt.Sprintf("%s -> %s", cmp.Or(from, "none"), cmp.Or(to, "none")))
			}
		}
		if s.has(needsRestart) && len(d.changes) > noted {
			d.needRestart = append(d.needRestart, key)
		}
	}
}

func (d *differences) compareServices(old, next []document) {
	find := func(services []document, name string) int {
		return slices.IndexFunc(services, func(s document) bool { return s.get("name") == name })
	}
	for _, s := range old {
		if name := s.get("name"); find(next, name) < 0 {
			d.note("services["+name+"]", "removed")
		}
	}
	for _, s := range next {
		name := s.get("name")
		if i := find(old, name); i < 0 {
			d.note("services["+name+"]", "added on port "+s.get("port"))
		} else {
			d.compare("services["+name+"].", old[i], s)
		}
	}
}

// compareList notes all changes to a list, such as backends, on one line. An
// entry's first key identifies it.
func (d *differences) compareList(key string, old, next []document) {
	oldIDs, oldSettings := describeEntries(old)
	nextIDs, nextSettings := describeEntries(next)
	var changes []string
	for _, id := range nextIDs {
		if before, existed := oldSettings[id]; !existed {
			changes = append(changes, "added "+id)
		} else if before != nextSettings[id] {
			changes = append(changes, id+" now has "+nextSettings[id])
		}
	}
	for _, id := range oldIDs {
		if _, kept := nextSettings[id]; !kept {
			changes = append(changes, "removed "+id)
		}
	}
	if len(changes) > 0 || !slices.Equal(oldIDs, nextIDs) {
		d.note(key, cmp.Or(strings.Join(changes, ", "), "reordered"))
	}
}

// describeEntries returns each entry's first value, and for each of those a
// text such as "weight 2 and backup false".
func describeEntries(list []document) (ids []string, settings map[string]string) {
	settings = map[string]string{}
	for _, entry := range list {
		var rest []string
		for _, s := range entry[1:] {
			rest = append(rest, fmt.Sprintf("%s %v", s.name, s.value))
		}
		id := fmt.Sprint(entry[0].value)
		for n := 2; slices.Contains(ids, id); n++ {
			id = fmt.Sprintf("%v (entry %d)", entry[0].value, n)
		}
		ids, settings[id] = append(ids, id), english.WordSeries(rest, "and")
	}
	return ids, settings
}
