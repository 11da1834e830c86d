package cluster_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/cluster"
)

// emptyLAN returns a Seat on a LAN where nothing else answers. A real one is built on package vip.
func emptyLAN(own netip.Addr) cluster.Seat {
	var leased atomic.Int32
	return cluster.Seat{
		Link: func() cluster.Link {
			return cluster.Link{Up: true, MACs: []net.HardwareAddr{{2, 0, 0, 0, 0, 1}}, Addresses: []netip.Addr{own}, Leased: int(leased.Load())}
		},
		Sightings: func() []cluster.Sighting { return nil },
		Changed:   make(chan struct{}),
		Hold:      func() error { leased.Store(1); return nil },
		Release:   func() error { leased.Store(0); return nil },
		Probe:     func(netip.Addr) error { return nil },
		Announce:  func(netip.Addr) error { return nil },
	}
}

func Example() {
	node, err := cluster.New(cluster.Options{
		Name: "cp1",
		VIPs: []netip.Addr{netip.MustParseAddr("127.0.76.100")},
		Port: 7640,
		Seat: emptyLAN(netip.MustParseAddr("127.0.76.1")),
		Settings: cluster.Settings{
			Secrets:      []string{"a-long-random-secret"},
			FailoverTime: 100 * time.Millisecond,
		},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		for !node.Snapshot().Holding {
			<-node.Changed()
		}
		now := node.Snapshot()
		fmt.Println(now.Holder.Name, "holds the VIP:", now.HolderReason)
		stop()
	}()
	fmt.Println("left:", node.Run(ctx))
	// Output:
	// cp1 holds the VIP: nothing else answered for it
	// left: <nil>
}
