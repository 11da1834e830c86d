package vip_test

import (
	"context"
	"fmt"
	"net/netip"
	"sync"

	"github.com/cpvip/cpvip/vip"
)

// It needs CAP_NET_ADMIN and CAP_NET_RAW, and an interface in 192.0.2.0/24.
func Example() {
	address := netip.MustParseAddr("192.0.2.100")
	host, err := vip.Open(vip.Options{Addresses: []netip.Addr{address}})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer host.Close()
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { host.Run(ctx) })
	defer watching.Wait()
	defer stop()
	if problem := host.Link().Problem; problem != nil {
		fmt.Println(problem)
		return
	}

	// A real holder probes first, and renews every second.
	fmt.Println("hold:", host.Hold())
	fmt.Println("announce:", host.Announce(address))
	link := host.Link()
	fmt.Println(link.Leased, "leased on", link.Places[0].Interface)
	fmt.Println("release:", host.Release())
	// Output:
	// hold: <nil>
	// announce: <nil>
	// 1 leased on eth0
	// release: <nil>
}
