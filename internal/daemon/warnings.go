package daemon

import (
	"time"

	"github.com/cpvip/cpvip/internal/status"
)

// warningPatience keeps what passes by itself, as nodes start or reload one by one, out of the log.
const warningPatience = 3 * time.Second

// warningLog has each standing warning told once.
type warningLog struct {
	// since is when each message appeared, or zero once it has been told.
	since map[string]time.Time
}

func (l *warningLog) due(current []status.Warning) (messages []string) {
	before := l.since
	l.since = map[string]time.Time{}
	for _, warning := range current {
		since, known := before[warning.Message]
		if !known {
			since = time.Now()
		}
		if !since.IsZero() && (time.Since(since) >= warningPatience || warning.Code == "no-interface") {
			messages, since = append(messages, warning.Message), time.Time{}
		}
		l.since[warning.Message] = since
	}
	return messages
}
