package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
)

const (
	// statusTimeout leaves the daemon its answerTimeout, and some time to spare.
	statusTimeout = answerTimeout + 2*time.Second
	restartPoll   = 20 * time.Millisecond
	// maxAnswerBytes holds the status of the largest config that is allowed.
	maxAnswerBytes = 128 << 20
)

// ErrNotRunning means that nothing listens where the client looked.
var ErrNotRunning = errors.New("no daemon answers")

// RefusedError is the daemon's reason for refusing a command.
type RefusedError struct {
	Reason string
	// BadConfig is set if the config file has an error.
	BadConfig bool
}

func (e *RefusedError) Error() string { return e.Reason }

// Client talks to one daemon. It keeps no connection open between calls.
type Client struct {
	http *http.Client
	base *url.URL
	// place names the daemon in errors, and hint says what to try if it is not there.
	place, hint string
}

// SocketClient returns a client of the control socket at path.
func SocketClient(path string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		address, err := socketAddress(path)
		if err != nil {
			return nil, errors.New(err.Error()) // Unwrapping it would lose the fix.
		}
		return new(net.Dialer).DialContext(ctx, "unix", address)
	}
	return newClient(&url.URL{Scheme: "http", Host: "cpvip"}, dial, path, "start cpvip, or give the --socket that it uses")
}

// HTTPClient returns a client of a daemon's read-only routes, so only Status
// works. server is a URL, which may hold a user and password, or HOST[:PORT].
func HTTPClient(server string) (*Client, error) {
	if addr, err := netip.ParseAddr(server); err == nil && addr.Is6() {
		server = "[" + server + "]"
	}
	bare := !strings.Contains(server, "://")
	if bare {
		server = "http://" + server
	}
	base, err := url.Parse(server)
	if err != nil || base.Hostname() == "" || (base.Scheme != "http" && base.Scheme != "https") {
		// The text is not repeated, since it may hold a password.
		return nil, errors.New("not an address such as 192.0.2.11 or https://cp1:7641")
	}
	if bare && base.Port() == "" {
		base.Host = net.JoinHostPort(base.Hostname(), strconv.Itoa(config.DefaultHTTPPort))
	}
	base.Path = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/status")
	return newClient(base, nil, base.Scheme+"://"+base.Host, "check the address, and http.listen on that node"), nil
}

func newClient(base *url.URL, dial func(context.Context, string, string) (net.Conn, error), place, hint string) *Client {
	// No proxy: nodes often set one for pulling images, and it cannot reach them.
	return &Client{base: base, place: place, hint: hint, http: &http.Client{
		Transport:     &http.Transport{DialContext: dial, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Status returns the cluster as the daemon sees it.
func (c *Client) Status(ctx context.Context) (status.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var s status.Status
	if err := c.exchange(ctx, http.MethodGet, "status", nil, &s); err != nil {
		return status.Status{}, err
	}
	if s.Role == "" {
		return status.Status{}, fmt.Errorf("what answers at %s is not cpvip: %s", c.place, c.hint)
	}
	return s, nil
}

// Live returns nil if the daemon is responding.
func (c *Client) Live(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	_, err := c.command(ctx, "live", request{})
	return err
}

// Reload makes the daemon reread its file, and returns what changed.
func (c *Client) Reload(ctx context.Context) (Reloaded, error) {
	out, err := c.command(ctx, "reload", request{})
	return out.Reloaded, err
}

// Restart replaces the daemon with the installed program, and returns once that serves.
func (c *Client) Restart(ctx context.Context) (string, error) {
	begun, err := c.command(ctx, "restart", request{})
	if err != nil {
		return "", err
	}
	for {
		// The old program may accept this request, and stop before it answers.
		out, err := c.command(ctx, "restarted", request{Restart: begun.Restart})
		switch {
		case out.Message != "" || out.Error != "":
			return out.Message, err
		case errors.Is(err, ErrNotRunning):
			return "", errors.New("the daemon ended during the restart: see its log, and start it again")
		case !async.Sleep(ctx, restartPoll):
			return "", fmt.Errorf("the restart has begun, and its result is unknown: %w", c.explain(ctx.Err()))
		}
	}
}

// Handover moves the VIP to node, or to the next eligible node if that is empty.
func (c *Client) Handover(ctx context.Context, node string) (string, error) {
	out, err := c.command(ctx, "handover", request{Target: node})
	return out.Message, err
}

// Drain takes host, or else the daemon's own node, out of service.
func (c *Client) Drain(ctx context.Context, host string, timeout time.Duration) (string, error) {
	out, err := c.command(ctx, "drain", request{Target: host, Timeout: timeout})
	return out.Message, err
}

// Undrain puts host, or else the daemon's own node, back in service.
func (c *Client) Undrain(ctx context.Context, host string) (string, error) {
	out, err := c.command(ctx, "undrain", request{Target: host})
	return out.Message, err
}

// Forget says that a member is gone for good.
func (c *Client) Forget(ctx context.Context, node string) (string, error) {
	out, err := c.command(ctx, "forget", request{Target: node})
	return out.Message, err
}

// Events returns all that the cluster remembers, oldest first.
func (c *Client) Events(ctx context.Context) ([]status.Event, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	out, err := c.command(ctx, "events", request{})
	return out.Events, err
}

// Connections returns the cluster's open connections, and a note for each member that could not be asked.
func (c *Client) Connections(ctx context.Context, filter status.ConnectionFilter) (connections []status.Connection, notes []string, err error) {
	out, err := c.command(ctx, "connections", request{Filter: filter})
	return out.Connections, out.Notes, err
}

func (c *Client) command(ctx context.Context, name string, in request) (reply, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return reply{}, err
	}
	var out reply
	if err := c.exchange(ctx, http.MethodPost, name, body, &out); err != nil {
		return reply{}, err
	}
	if out.Error != "" {
		return out, &RefusedError{out.Error, out.BadConfig}
	}
	return out, nil
}

// exchange makes one request, and decodes the JSON answer into out.
func (c *Client) exchange(ctx context.Context, method, path string, body []byte, out any) error {
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.base.String(), "/")+"/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return c.explain(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	switch {
	case err != nil:
		return c.explain(err)
	case resp.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s requires a user and password: give them as in %s://USER:PASSWORD@%s", c.place, c.base.Scheme, c.base.Host)
	case bytes.HasPrefix(data, []byte("Client sent an HTTP request to an HTTPS server")):
		return fmt.Errorf("%s speaks TLS: use https://%s", c.place, c.base.Host)
	case resp.StatusCode == http.StatusNotFound && method == http.MethodPost:
		return fmt.Errorf("the running daemon is too old to know `cpvip %s`: stop it and start it again, as by `systemctl restart cpvip`", path)
	case json.Unmarshal(data, out) != nil:
		return fmt.Errorf("what answers at %s is not cpvip (HTTP %d): %s", c.place, resp.StatusCode, c.hint)
	}
	return nil
}

// explain turns a failed request into an error with advice.
func (c *Client) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w at %s: %s", ErrNotRunning, c.place, c.hint)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("cannot use %s (%w): run this as the daemon's user, usually with sudo; "+
			"anyone may run 'cpvip status --server localhost'", c.place, rootCause(err))
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the daemon at %s did not answer in time: it is frozen, overloaded or unreachable", c.place)
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted before the daemon answered")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("cannot trust %s (%w): set SSL_CERT_FILE to its CA, and use a name in its certificate", c.place, rootCause(err))
	}
	return fmt.Errorf("no answer from the daemon at %s: %w", c.place, rootCause(err))
}

// rootCause strips the operations and addresses that package net wraps an error in.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
