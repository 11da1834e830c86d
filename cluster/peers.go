package cluster

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	resolveInterval = 5 * time.Second
	resolveTimeout  = 3 * time.Second
	// firstResolveTimeout lets a restart adopt its address within the lease, though DNS is down.
	firstResolveTimeout = 500 * time.Millisecond
)

// nameBook has the last good answer for each peer that is given by name.
type nameBook struct {
	mu      sync.Mutex
	answers map[string][]netip.Addr
}

func (b *nameBook) addressesOf(name string) []netip.Addr {
	if address, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{address.Unmap()}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.answers[name]
}

func (b *nameBook) resolve(ctx context.Context, names []string, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lookups sync.WaitGroup
	for _, name := range names {
		if _, err := netip.ParseAddr(name); err != nil {
			lookups.Go(func() { b.lookUp(ctx, name) })
		}
	}
	lookups.Wait()
}

func (b *nameBook) lookUp(ctx context.Context, name string) {
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return
	}
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	// Every node must prefer the same one, whatever order DNS gives.
	slices.SortFunc(addresses, netip.Addr.Compare)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.answers == nil {
		b.answers = map[string][]netip.Addr{}
	}
	b.answers[name] = addresses
}

// describePeers says what each name stands for, and which is this host.
func describePeers(names []string, book *nameBook, vips, local []netip.Addr) []peer {
	peers := make([]peer, len(names))
	for i, name := range names {
		peers[i].name = name
		for _, address := range book.addressesOf(name) {
			// Debian gives a host's own name the address 127.0.1.1.
			ownName := address.IsLoopback() && address.String() != name
			if !slices.Contains(vips, address) {
				peers[i].local = peers[i].local || ownName || slices.Contains(local, address)
				if !ownName {
					peers[i].addresses = append(peers[i].addresses, address)
				}
			}
		}
	}
	return peers
}

// chooseAddress prefers the address by which the peers know this host, and
// then one beside a VIP that can reach theirs.
func chooseAddress(peers []peer, local, besideVIPs []netip.Addr) netip.Addr {
	var listed []netip.Addr
	for _, p := range peers {
		listed = append(listed, p.addresses...)
	}
	for _, candidates := range [][]netip.Addr{besideVIPs, local} {
		if i := slices.IndexFunc(listed, func(a netip.Addr) bool { return slices.Contains(candidates, a) }); i >= 0 {
			return listed[i]
		}
	}
	for _, address := range besideVIPs {
		if len(listed) == 0 || address.Is4() == listed[0].Is4() {
			return address
		}
	}
	if len(besideVIPs) > 0 {
		return besideVIPs[0]
	}
	return netip.Addr{}
}
