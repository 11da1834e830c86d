// Package hostroute keeps the VIPs' routes in one of the kernel's tables, for the host's own BGP daemon to announce.
package hostroute

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/netif"
)

// Routes are a host route for each VIP.
type Routes struct {
	VIPs     []netip.Addr `json:"vips"`
	Table    uint32       `json:"table"`
	Protocol int          `json:"protocol"`
}

// Add adds the routes through the interface that has the VIPs, unless they are there.
//
// If the guard is killed too, the kernel removes an IPv4 route in the main table together with its source address.
// It removes an IPv6 route up to half a minute after that has expired. One through lo never expires, so it takes an uplink.
func (r Routes) Add(own int, uplinks []int) (err error) {
	for _, vip := range r.VIPs {
		interfaces := []int{own}
		if vip.Is6() {
			interfaces = slices.Concat(uplinks, interfaces)
		}
		for _, index := range interfaces {
			if err = r.add(vip, index); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("add the route to %s to table %d: %w", vip, r.Table, err)
		}
	}
	return nil
}

// add never replaces a route, which may be another program's. For IPv6, it also renews.
func (r Routes) add(vip netip.Addr, index int) error {
	request := r.request(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, vip)
	request.AddData(nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(uint32(index))))
	if vip.Is4() {
		request.AddData(nl.NewRtAttr(unix.RTA_PREFSRC, vip.AsSlice()))
	} else {
		request.AddData(nl.NewRtAttr(unix.RTA_EXPIRES, nl.Uint32Attr(uint32(netif.RestartLeaseTime.Seconds()))))
	}
	if _, err := request.Execute(unix.NETLINK_ROUTE, 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// Remove removes the routes that have the protocol, and reports whether there were any.
func (r Routes) Remove() (removed bool, err error) {
	for _, vip := range r.VIPs {
		// A VIP has several if the uplinks have changed.
		var failure error
		for failure == nil {
			_, failure = r.request(unix.RTM_DELROUTE, 0, vip).Execute(unix.NETLINK_ROUTE, 0)
			removed = removed || failure == nil
		}
		if !errors.Is(failure, unix.ESRCH) && !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, fmt.Errorf("remove the route to %s from table %d: %w", vip, r.Table, failure))
		}
	}
	return removed, err
}

// request is built here, because the library cannot make a route expire.
func (r Routes) request(kind, flags int, vip netip.Addr) *nl.NetlinkRequest {
	message := nl.NewRtMsg()
	message.Family, message.Dst_len, message.Protocol, message.Table = uint8(netif.Family(vip)), uint8(vip.BitLen()), uint8(r.Protocol), unix.RT_TABLE_UNSPEC
	request := nl.NewNetlinkRequest(kind, flags|unix.NLM_F_ACK)
	request.AddData(message)
	request.AddData(nl.NewRtAttr(unix.RTA_DST, vip.AsSlice()))
	request.AddData(nl.NewRtAttr(unix.RTA_TABLE, nl.Uint32Attr(r.Table)))
	return request
}

// isLeased reports whether the host has the first VIP. If it cannot tell, it assumes so.
func (r Routes) isLeased() bool {
	addresses, err := netlink.AddrList(nil, netif.Family(r.VIPs[0]))
	for _, a := range addresses {
		if a.IP.Equal(r.VIPs[0].AsSlice()) && a.PreferedLft == 0 {
			return true
		}
	}
	return err != nil
}
