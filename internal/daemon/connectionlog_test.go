package daemon

import (
	"io"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/test/lab"
)

func TestEveryConnectionIsLoggedOrCountedWhileNobodyReads(t *testing.T) {
	t.Parallel()
	const count = 3 * connectionBacklog
	reader, writer := io.Pipe()
	log := openLog(config.Log{Level: "warn", Format: "json"}, writer, false)
	connections := openConnectionLog(log, nil)
	for range count {
		connections.add(balancer.Closed{By: balancer.ByClient, Reason: "closed"})
	}
	log.Warn("the daemon's own line")
	dropped := int(log.droppedTotal.Load())

	written := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(reader)
		written <- all
	}()
	close(connections.closing)
	<-connections.stopped
	log.close()
	check(t, writer.Close())
	got := string(<-written)
	if logged := strings.Count(got, `"closedBy":"client"`); dropped == 0 || logged+dropped != count {
		t.Errorf("%d were logged and %d dropped, of %d", logged, dropped, count)
	}
	lab.RequirePhrases(t, got, "the daemon's own line", "lines about connections were dropped")
}
