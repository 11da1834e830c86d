// Package admin is how people and programs reach a running daemon: a Unix
// socket that controls it, read-only HTTP routes, and a client for both.
package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
)

// Daemon is what the servers ask of the daemon. Calls may overlap. A call's
// context ends when its client goes away or the server stops.
type Daemon interface {
	// LocalStatus is this node's own view. It asks no other node.
	LocalStatus() status.Status
	// Status has the holder's view of the services, if the holder can be asked.
	Status(ctx context.Context) status.Status
	// Live returns nil if the daemon is responding.
	Live(ctx context.Context) error
	// Ready returns nil if this node could take traffic.
	Ready() error
	// Traffic is the last hour's, and Listing what followers get. Neither asks another node.
	Traffic() []traffic.Series
	Listing() (follow.Listing, error)

	// Events returns all that the cluster remembers, oldest first.
	Events(ctx context.Context) []status.Event
	// Connections also returns a note for each member that could not be asked.
	Connections(ctx context.Context, filter status.ConnectionFilter) (connections []status.Connection, notes []string, err error)

	// Reload returns a *config.Error if the config file has an error.
	Reload(ctx context.Context) (config.Changes, error)
	// Restart checks the installed program, and then begins to replace the daemon with it.
	Restart(ctx context.Context) (id uint64, err error)
	// Restarted says how that ended. The message is empty while it is under way.
	Restarted(id uint64) (message string, err error)
	// Handover moves the VIP to node, or to the next eligible node if that is empty.
	Handover(ctx context.Context, node string) (message string, err error)
	// Drain and Undrain act on this node if host is empty.
	Drain(ctx context.Context, host string, timeout time.Duration) (message string, err error)
	Undrain(ctx context.Context, host string) (message string, err error)
	// Forget says that a member is gone for good.
	Forget(ctx context.Context, node string) (message string, err error)
}

const (
	// requestTimeout is how long a client has to send its request.
	requestTimeout = 10 * time.Second
	// responseTimeout is how long an HTTP client has to read the answer.
	responseTimeout = 30 * time.Second
	// idleTimeout is longer than Prometheus's default scrape interval of a minute.
	idleTimeout = 90 * time.Second
	// answerTimeout bounds the daemon's work for a status or a liveness probe.
	answerTimeout = 3 * time.Second
	// stopTimeout is how long requests in progress may delay the daemon's exit.
	stopTimeout = 200 * time.Millisecond

	maxRequestBytes = 16 << 10
)

// serveUntil runs serve, which must start server, until it
// fails or ctx ends.
func serveUntil(ctx context.Context, server *http.Server, serve func() error) error {
	served := make(chan error, 1)
	go func() { served <- serve() }()
	select {
	case err := <-served:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // The remaining clients only lose an answer.
	}
	<-served
	return nil
}
