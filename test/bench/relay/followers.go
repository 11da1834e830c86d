package main

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/test/bench/internal/report"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	workerCount = 5000
	// workersPeriod is longer than any worker waits between two requests to a cluster of three.
	workersPeriod = 30 * time.Second
)

// measureWorkers finds how much of a core the busiest of three nodes spends on its followers.
func (r *results) measureWorkers(t lab.TB) {
	report.Progress("%d workers", workerCount)
	cluster := rig.Start(t, rig.Options{})
	share := func(period time.Duration) (shares []float64) {
		var before []time.Duration
		for _, n := range cluster.Nodes {
			before = append(before, n.Daemon.Usage().CPU)
		}
		time.Sleep(period)
		for i, n := range cluster.Nodes {
			shares = append(shares, (n.Daemon.Usage().CPU-before[i]).Seconds()/period.Seconds())
		}
		return shares
	}
	alone := share(restPeriod)
	process := cluster.Client.Start(append((&testbed{t: t}).self(workersRole), cluster.Nodes[0].IP.String()))
	lab.Within(t, 3*time.Minute, "every worker has the list", func() bool { return process.Output() != "" })
	followed := share(workersPeriod)
	process.AwaitOutput("all are current")
	r.workers = new(float64)
	for i := range followed {
		*r.workers = max(*r.workers, followed[i]-alone[i])
	}
}

// runWorkers runs the daemon's own followers, which all start at once and know only one node.
func runWorkers(node string) error {
	service := config.Service{BackendPort: rig.Port, Follow: []string{netip.AddrPortFrom(netip.MustParseAddr(node), config.DefaultHTTPPort).String()}}
	workers := make([]*follow.Follower, workerCount)
	var listed sync.WaitGroup
	for i := range workers {
		listed.Add(1)
		done := sync.OnceFunc(listed.Done)
		workers[i] = follow.New(func() {
			if workers[i].Confirm(func(follow.Backend) bool { return true }) {
				done()
			}
		})
		workers[i].Configure(service)
		go workers[i].Run(context.Background())
	}
	listed.Wait()
	time.Sleep(time.Minute) // until they have spread over the nodes
	fmt.Println("settled")
	time.Sleep(workersPeriod)
	for _, worker := range workers {
		if contact := worker.Contact(); time.Since(contact.Time) > workersPeriod || len(worker.Backends()) != 3 {
			return fmt.Errorf("a worker is out of date: %+v", contact)
		}
	}
	fmt.Println("all are current")
	return nil
}
