package bgp

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"math"
	"net/netip"
	"slices"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/netif"
)

// openTimeout is how long a router that has accepted the connection may take to answer.
const openTimeout = 5 * time.Second

// establish returns either a connection or a fault.
func establish(ctx context.Context, router Router, vips []netip.Addr) (*connection, *diag.Finding) {
	c, fault := dial(ctx, router)
	if fault != nil {
		return nil, fault
	}
	interrupt := context.AfterFunc(ctx, c.interrupt)
	fault = c.open(router, vips)
	if !interrupt() && fault == nil {
		c.close(nil)
		fault = new(diag.BGPSessionDown.FromError(ctx.Err()))
	}
	if fault != nil {
		return nil, fault
	}
	return c, nil
}

// Try finds out whether a router would have a session, and announces nothing.
func Try(ctx context.Context, router Router, vips []netip.Addr) State {
	c, fault := establish(ctx, router, vips)
	state := State{Router: router, Tried: true, Established: c != nil, Fault: fault}
	if c != nil {
		state.Carries = c.carried(vips)
		c.close(nil)
	}
	return state
}

// open exchanges the OPEN messages and the first keepalives. It closes the connection if it fails.
func (c *connection) open(router Router, vips []netip.Addr) *diag.Finding {
	c.HoldTime = openTimeout
	id := routerID(c.local())
	theirs, err := c.exchangeOpen(router, vips, id)
	if err == nil {
		var as uint32
		if as, err = wire.ValidateOpenMsg(theirs, 0, router.LocalAS, id); err == nil && as != router.AS {
			c.close(wire.NewMessageError(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_PEER_AS, nil, ""))
			return new(diag.BGPWrongAS.New("the router %s has AS %d, and the config says %d", router, as, router.AS).
				WithFix("Correct `as` in its entry of `bgp.routers`, and run `cpvip reload`."))
		}
	}
	if err == nil {
		err = c.agree(theirs, router)
	}
	if err == nil {
		// A router that has refused the OPEN may have closed already, and its reason is still to be read.
		_ = c.send(wire.NewBGPKeepAliveMessage())
		_, err = c.expect(wire.BGP_MSG_KEEPALIVE)
	}
	if err == nil {
		c.Since, c.HoldTime = time.Now(), min(router.HoldTime, time.Duration(theirs.HoldTime)*time.Second)
		return nil
	}
	local := c.local()
	c.close(err)
	said, _ := errors.AsType[notificationError](err)
	switch {
	case said.BGPNotification == nil || said.ErrorCode != wire.BGP_ERROR_OPEN_MESSAGE_ERROR:
	case said.ErrorSubcode == wire.BGP_ERROR_SUB_BAD_PEER_AS:
		return new(diag.BGPWrongAS.New("the router %s expects another AS from this node than %d", router, router.LocalAS).
			WithFix("Correct `bgp.as` or `localAS`, or the neighbor's AS on the router."))
	case said.ErrorSubcode == wire.BGP_ERROR_SUB_UNACCEPTABLE_HOLD_TIME:
		return new(diag.BGPSessionDown.New("the router %s refuses a hold time of %v", router, router.HoldTime).WithFix("Raise `bgp.holdTime`."))
	}
	return new(diag.BGPSessionDown.New("the router %s accepts a connection, and no session: %v", router, err).
		WithFix("Check that the router has %s as a neighbor, and read its log. After an error, it may wait a minute or more.", local))
}

func (c *connection) exchangeOpen(router Router, vips []netip.Addr, id netip.Addr) (*wire.BGPOpen, error) {
	capabilities := []wire.ParameterCapabilityInterface{wire.NewCapRouteRefresh(), wire.NewCapFourOctetASNumber(router.LocalAS)}
	// The session's own family is always offered, since a router refuses a session with none in common.
	ends := append([]netip.Addr{c.local()}, vips...)
	if slices.ContainsFunc(ends, netip.Addr.Is4) {
		capabilities = append(capabilities, wire.NewCapMultiProtocol(wire.RF_IPv4_UC))
	}
	if slices.ContainsFunc(ends, netip.Addr.Is6) {
		capabilities = append(capabilities, wire.NewCapMultiProtocol(wire.RF_IPv6_UC))
	}
	if c.local().Is6() && slices.ContainsFunc(vips, netip.Addr.Is4) {
		capabilities = append(capabilities, wire.NewCapExtendedNexthop([]*wire.CapExtendedNexthopTuple{wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6)}))
	}
	shortAS := uint16(wire.AS_TRANS)
	if router.LocalAS <= math.MaxUint16 {
		shortAS = uint16(router.LocalAS)
	}
	own, err := wire.NewBGPOpenMessage(shortAS, uint16(router.HoldTime.Seconds()), id, []wire.OptionParameterInterface{wire.NewOptionParameterCapability(capabilities)})
	if err == nil {
		err = c.send(own)
	}
	if err != nil {
		return nil, err
	}
	body, err := c.expect(wire.BGP_MSG_OPEN)
	theirs, _ := body.(*wire.BGPOpen)
	return theirs, err
}

func (c *connection) expect(want uint8) (wire.BGPBody, error) {
	kind, body, err := c.receive()
	if err == nil && kind != want {
		err = errUnexpected
	}
	return body, err
}

// agree fills in the terms that follow from the router's capabilities.
func (c *connection) agree(theirs *wire.BGPOpen, router Router) error {
	var families []wire.Family
	extendedNextHop := false
	for _, parameter := range theirs.OptParams {
		list, _ := parameter.(*wire.OptionParameterCapability)
		for _, capability := range cmp.Or(list, &wire.OptionParameterCapability{}).Capability {
			switch capability := capability.(type) {
			case *wire.CapFourOctetASNumber:
				c.FourByteAS = true
			case *wire.CapMultiProtocol:
				families = append(families, capability.CapValue)
			case *wire.CapExtendedNexthop:
				extendedNextHop = slices.ContainsFunc(capability.Tuples, func(t *wire.CapExtendedNexthopTuple) bool {
					return *t == *wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6)
				})
			}
		}
	}
	if !c.FourByteAS && router.LocalAS > math.MaxUint16 {
		return wire.NewMessageError(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_UNSUPPORTED_CAPABILITY, nil, "the router knows only AS numbers up to 65535")
	}
	if slices.Contains(families, wire.RF_IPv4_UC) || len(families) == 0 {
		// An IPv6 next hop needs no IPv4 address on the link (RFC 8950).
		if c.NextHop4 = netif.Companion(c.local(), netip.IPv4Unspecified()); extendedNextHop && c.local().Is6() {
			c.NextHop4 = c.local()
		}
	}
	if slices.Contains(families, wire.RF_IPv6_UC) {
		c.NextHop6 = netif.Companion(c.local(), netip.IPv6Unspecified())
	}
	return nil
}

// routerID need only differ between a router's neighbors, so a host without IPv4 makes one up (RFC 6286).
func routerID(local netip.Addr) netip.Addr {
	if own := netif.Companion(local, netip.IPv4Unspecified()); own.IsValid() {
		return own
	}
	hash := fnv.New32a()
	_, _ = hash.Write(local.AsSlice())
	id := [4]byte(hash.Sum(nil))
	id[0] = 1 + id[0]%126 // some routers still want a unicast address
	return netip.AddrFrom4(id)
}
