package events

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

const (
	// MaxBytes bounds the file.
	MaxBytes = 512 << 10
	// recordOverhead is more than the file's indentation adds to a record, and to the whole.
	recordOverhead = 80
	maxMessage     = 1000
	maxLabel       = 300
	// keptRepeats is how many records of one subject are safe from being dropped before older ones.
	keptRepeats = 60
)

// Store has the records of every node, within MaxBytes. The zero value is empty, and safe for concurrent use.
type Store struct {
	mu sync.Mutex
	// entries are oldest first.
	entries  []entry
	bytes    int
	revision uint64
	// merged is nil while it is out of date.
	merged []Event
}

type entry struct {
	Record
	size int
	// revision is the store's when the record was added.
	revision uint64
}

// Add keeps the records that are new, and reports whether there were any.
func (s *Store) Add(records ...Record) (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		r.Time, r.Message = r.Time.UTC(), clip(r.Message, maxMessage)
		r.Node, r.Subject, r.State = clip(r.Node, maxLabel), clip(r.Subject, maxLabel), clip(r.State, maxLabel)
		i, known := slices.BinarySearchFunc(s.entries, r, func(e entry, r Record) int {
			return cmp.Or(e.Time.Compare(r.Time), cmp.Compare(e.Node, r.Node), cmp.Compare(e.Message, r.Message))
		})
		if known {
			continue
		}
		if encoded, err := json.Marshal(r); err == nil {
			s.revision++
			s.entries = slices.Insert(s.entries, i, entry{r, len(encoded) + recordOverhead, s.revision})
			s.bytes, s.merged, added = s.bytes+s.entries[i].size, nil, true
		}
	}
	if s.bytes > MaxBytes {
		s.trim()
	}
	return added
}

// trim first thins out what keeps repeating, so that a flapping backend does not push out
// the night's one failover. It frees a tenth more than it must, since it reads every record.
func (s *Store) trim() {
	counts := map[string]int{}
	for _, e := range s.entries {
		counts[e.kind()]++
	}
	for _, floor := range []int{keptRepeats, 0} {
		s.entries = slices.DeleteFunc(s.entries, func(e entry) bool {
			if s.bytes <= MaxBytes*9/10 || counts[e.kind()] <= floor {
				return false
			}
			counts[e.kind()]--
			s.bytes -= e.size
			return true
		})
	}
}

// kind is the same for records that repeat each other, apart from their numbers.
func (e entry) kind() string {
	if e.Subject != "" {
		return e.Subject
	}
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, e.Message)
}

// Since returns the records that were added after a revision, and the current one. Zero gives them all.
func (s *Store) Since(revision uint64) (records []Record, current uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision < s.revision {
		for _, e := range s.entries {
			if e.revision > revision {
				records = append(records, e.Record)
			}
		}
	}
	return records, s.revision
}

// Records returns every record, oldest first.
func (s *Store) Records() []Record {
	records, _ := s.Since(0)
	return records
}

// Events returns the merged records, oldest first. The caller must not modify them.
func (s *Store) Events() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.merged == nil {
		records := make([]Record, len(s.entries))
		for i, e := range s.entries {
			records[i] = e.Record
		}
		s.merged = Merge(records)
	}
	return s.merged
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
