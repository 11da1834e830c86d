//go:build soak

package soak

import (
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestHundredRestartsUnderLoad(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := rig.New(t, rig.Options{Extra: "steering: " + steering + `
services:
  - {name: kube-apiserver, port: 6443}
  - {name: streams, port: 7000, backends: ["192.0.2.30:7001"], check: {type: tcp}}`})
		rig.ServeStreams(t, c.LAN.Host("server", "192.0.2.30"), ":7001")
		c.Start()
		restartUnderLoad(t, c)
	})
}

func restartUnderLoad(t *testing.T, c *rig.Cluster) {
	c.AwaitHealthy()
	c.ForbidMoves()
	holder := c.AwaitHolder()
	idle := c.Footprints()
	streams := rig.OpenStreams(t, c.Client, soakEndpoint, rig.Load{Idle: 1000, Chatty: 4, Bulk: 2, Stopped: 12, BulkPause: time.Millisecond})
	probe := rig.StartProbe(t, 5*time.Millisecond, func() error { return rig.TryStream(c.Client, soakEndpoint) })

	var resident []int
	for i := range 100 {
		holder.MustCLI("restart")
		if i%10 == 0 {
			c.Others(holder)[i/10%2].MustCLI("restart")
		}
		resident = append(resident, holder.Daemon.Usage().Resident)
	}

	report := probe.Stop()
	streams.Finish()
	t.Logf("%d new connections, %d failed; resident bytes after the first ten restarts %v, and the last ten %v",
		report.Answers, report.Failures, resident[:10], resident[90:])
	lab.Check(t, report.FirstError)
	if slices.Min(resident[90:]) > slices.Max(resident[:10]) {
		t.Error("memory has grown")
	}
	c.AwaitFootprints(idle)
	c.AwaitHealthy()
}
