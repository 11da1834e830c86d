package follow

import (
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// waitHeader tells a follower how many milliseconds to wait before it asks again.
	waitHeader = "Cpvip-Wait-Ms"
	// A follower asks every minWait. With many, each gets a later turn, so that a node answers
	// once every turnGap at most. That bounds its cost up to maxWait / turnGap followers.
	minWait = 2 * time.Second
	maxWait = time.Minute
	turnGap = 12 * time.Millisecond
	// turnGroup makes followers come a few at a time, since waking up costs a node more than answering.
	turnGroup = 8 * turnGap
	// listingLife is how long one encoded listing is served.
	listingLife = 250 * time.Millisecond
)

// Server answers GET /backends.
type Server struct {
	// List returns an error while this node's view may be incomplete.
	List func() (Listing, error)

	mu             sync.Mutex
	body           []byte
	err            error
	made, lastTurn time.Time
}

func (s *Server) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	body, wait, err := s.answer(time.Now())
	w.Header().Set(waitHeader, strconv.FormatInt(wait.Milliseconds(), 10))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Write(body)
}

func (s *Server) answer(now time.Time) (body []byte, wait time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.made) >= listingLife {
		var listing Listing
		if listing, s.err = s.List(); s.err == nil {
			s.body, s.err = json.Marshal(listing)
		}
		s.made = now
	}
	wait = min(max(s.lastTurn.Add(turnGap).Sub(now), minWait), maxWait)
	s.lastTurn = now.Add(wait)
	return s.body, max(s.lastTurn.Truncate(turnGroup).Sub(now), minWait), s.err
}
