package bgp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/sock"
)

const (
	// dialTimeout lets one lost SYN be sent again.
	dialTimeout = 1200 * time.Millisecond
	// diagnoseTimeout is for each of the questions that follow silence.
	diagnoseTimeout = 200 * time.Millisecond
)

// dial returns either a connection or a fault.
func dial(ctx context.Context, router Router) (*connection, *diag.Finding) {
	source := router.Source
	if !source.IsValid() {
		source, _ = netif.SourceToward(router.Address.Addr())
	}
	// A router may take a second connection for a restart, and drop the other program's session.
	if slices.Contains(sessionSources(router.Address), source) {
		return nil, new(diag.BGPSessionTaken.New("another program on this host has a BGP session from %s to the router %s", source, router))
	}
	conn, err := connect(ctx, router, dialTimeout, func(fd int) error {
		if router.Password == "" {
			return nil
		}
		return sock.Sign(fd, router.Address.Addr(), router.Password)
	})
	if err != nil {
		return nil, new(diagnose(ctx, router, err))
	}
	return newConnection(conn.(*net.TCPConn), nil), nil
}

func connect(ctx context.Context, router Router, timeout time.Duration, prepare func(fd int) error) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout, Control: sock.Control(func(fd int) error {
		return errors.Join(sock.MarkForRouter(fd, router.Address.Addr()), prepare(fd))
	})}
	if router.Source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(router.Source, 0))
	}
	return dialer.DialContext(ctx, "tcp", router.Address.String())
}

// diagnose says why a connect failed, as far as that can be seen. A router drops a
// segment with a wrong or missing signature without a word, just as a firewall does.
func diagnose(ctx context.Context, router Router, err error) diag.Finding {
	port := router.Address.Port()
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, unix.ECONNREFUSED):
		return diag.BGPBlocked.New("the router %s refuses connections to TCP port %d", router, port).
			WithFix("Start BGP on the router, and allow this node to reach that port.")
	case errors.Is(err, unix.EADDRNOTAVAIL) && router.Source.IsValid():
		return diag.BGPBlocked.New("this host does not have the address %s", router.Source).WithFix("Correct `source`, or limit the entry with `nodes`.")
	case errors.Is(err, unix.ENOPROTOOPT):
		return diag.BGPWrongPassword.New("this kernel cannot sign TCP segments").WithFix("Use a kernel with CONFIG_TCP_MD5SIG, and without FIPS mode.")
	case timeout == nil || !timeout.Timeout():
		return diag.BGPBlocked.New("the router %s cannot be reached: %v", router, plainError(err)).WithFix("Check its address, this host's routes, and the firewalls between them.")
	case isOffLink(ctx, router.Address.Addr()):
		return diag.BGPBlocked.New("the router %s does not answer, not even by ARP or NDP", router).WithFix("Check its address, and that it is up.")
	case router.Password == "":
		return diag.BGPBlocked.New("the router %s does not answer on TCP port %d: the port is blocked, or the router expects a password", router, port).
			WithFix("Allow this node to reach that port, or set `passwordFile`.")
	}
	if conn, err := connect(ctx, router, diagnoseTimeout, sock.LeaveHalfOpen); err == nil {
		_ = conn.Close()
		return diag.BGPWrongPassword.New("the router %s has no password for this node, and the config has one", router).
			WithFix("Set the password on the router, or remove `passwordFile`.")
	}
	return diag.BGPWrongPassword.New("the router %s does not answer with this password: it is wrong, or TCP port %d is blocked", router, port)
}

// isOffLink is true of a host that should be a neighbor, and does not answer as one.
func isOffLink(ctx context.Context, host netip.Addr) bool {
	hop, err := netif.NextHop(host)
	return err == nil && hop.Address == host && netif.CheckCapabilities() == nil && !hop.IsFixed() && !hop.Answers(ctx, diagnoseTimeout)
}
