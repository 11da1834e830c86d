package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// forwardDirectly shows a stream that lives through the holder's death.
func forwardDirectly(t lab.TB) {
	if err := direct.Check(); err != nil {
		step("Leaving out direct forwarding, which needs root and Linux 6.6")
		show(err.Error())
		return
	}
	step("Starting three new nodes, with direct forwarding")
	c := rig.New(t, rig.Options{Extra: rig.DirectService})
	show(c.Config)
	c.Start()
	c.AwaitDirect()
	seen, err := c.Get(c.Client, c.Endpoint()+"/from")
	lab.Check(t, err)
	show(fmt.Sprintf("\nThe client is %s, and an apiserver sees it come from %s.", c.Client.IP, strings.TrimSpace(seen)))

	holder := c.AwaitHolder()
	server := c.Others(holder)[1]
	step("Cutting off %s, which holds the VIP, while the client watches the apiserver on %s", holder, server)
	watch := c.OpenWatchOn(server, c.Client)
	var events int
	var longest time.Duration
	follow := func(span time.Duration) {
		for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(requestInterval) {
			sent := time.Now()
			server.API.Emit("event")
			select {
			case <-watch.Lines:
			case <-time.After(lab.Patience):
			}
			if took := time.Since(sent); !watch.Open() || took >= lab.Patience {
				t.Fatalf("the watch was lost: %v", watch.Err())
			}
			events, longest = events+1, max(longest, time.Since(sent))
		}
	}
	follow(afterwards)
	holder.PowerOff()
	follow(2 * afterwards)
	successor := c.AwaitHolder()
	follow(afterwards)
	show(fmt.Sprintf("%s took the VIP. The same connection carried all %d events, and the slowest took %v.", successor, events, longest.Round(time.Millisecond)))
	showStatus(successor)
}
