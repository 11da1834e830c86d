package forwarding

import "time"

// reportLag is how much older than its arrival a report's counts may be.
const reportLag = time.Second

// loadEstimate makes a backend's number of connections out of two counts. The kernel's is up to date, but has only the
// connections that began under this holder, and misses the end of some. The reported one is complete, but older.
type loadEstimate struct {
	// base plus the kernel's count is the estimate.
	base int32
	// readings are the kernel's counts at the times that the last report may be from, oldest first.
	readings []loadReading
}

type loadReading struct {
	at    time.Time
	count int32
}

// update corrects the base only by what the report's age cannot explain. Otherwise
// each report would make the kernel forget the clients that have come since.
func (e *loadEstimate) update(now time.Time, counted int32, heard time.Time, reported int32) (base int32) {
	e.readings = append(e.readings, loadReading{now, counted})
	for len(e.readings) > 1 && heard.Sub(e.readings[1].at) >= reportLag {
		e.readings = e.readings[1:]
	}
	// Differences, since a flood of SYNs can make the kernel's count wrap.
	var least, most int32
	for _, r := range e.readings {
		least, most = min(least, counted-r.count), max(most, counted-r.count)
	}
	e.base = reported + min(max(e.base+counted-reported, least), most) - counted
	return e.base
}
