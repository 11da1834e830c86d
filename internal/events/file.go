package events

import (
	"math"

	"github.com/cpvip/cpvip/internal/statedir"
)

// Format is that of the file in the state directory.
func (s *Store) Format() statedir.Format[[]Record] {
	return statedir.Format[[]Record]{
		Name: "events.json", Version: 1,
		Current: s.Records,
		Revision: func() uint64 {
			_, revision := s.Since(math.MaxUint64)
			return revision
		},
		Restore: func(records []Record) error {
			s.Add(records...)
			return nil
		},
	}
}
