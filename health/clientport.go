package health

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/cpvip/cpvip/internal/sock"
)

// withClientPort fails a check that passed on Options.Port, if the port that clients use takes no connection.
// It leaves the handshake unfinished, so the server sees and logs nothing.
func (result checkResult) withClientPort(ctx context.Context, o *Options, backend netip.AddrPort) checkResult {
	if !result.state.Serving() || o.Port == 0 || backend.Port() == 0 || backend.Port() == o.Port {
		return result
	}
	dialer := net.Dialer{Timeout: o.Timeout, KeepAlive: -1, Control: sock.Control(sock.LeaveHalfOpen)}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, backend)
	if err == nil {
		_ = conn.Close()
		return result
	}
	failure := classifyDialError(err, o)
	switch failure.state {
	case Unknown:
		return result
	case Silent:
		// The host has just answered, so its open connections must not be reset.
		failure.state = Unready
	}
	result.state, result.unconfirmed = failure.state, failure.unconfirmed
	result.reason = fmt.Sprintf("port %d: %s", backend.Port(), failure.reason)
	return result
}
