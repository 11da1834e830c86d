package follow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

const (
	connectTimeout = 1500 * time.Millisecond
	requestTimeout = 4 * time.Second
	maxAnswerBytes = 4 << 20
)

// No proxy: nodes often set one for pulling images, and it cannot reach them.
var client = &http.Client{
	Transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout, KeepAlive: -1}).DialContext, DisableKeepAlives: true, DisableCompression: true,
		MaxResponseHeaderBytes: 16 << 10,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       requestTimeout,
}

// Answer is what one node has said about one service.
type Answer struct {
	// Nodes are the HTTP ports of the cluster's members, each as "host:port".
	Nodes    []string  `json:"nodes"`
	Backends []Backend `json:"backends"`
}

// Ask gets a service's backends from the node at "host:port". wait is how long that node asks not to be asked again.
// An error has no text of the node's.
func Ask(ctx context.Context, node string, service config.Service) (answer Answer, wait time.Duration, err error) {
	var from netip.AddrPort
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		from, _ = netip.ParseAddrPort(info.Conn.RemoteAddr().String())
	}})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node+Route, nil)
	if err != nil {
		return Answer{}, 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, 0, explain(err)
	}
	defer response.Body.Close()
	milliseconds, _ := strconv.ParseInt(response.Header.Get(waitHeader), 10, 32)
	wait = min(max(time.Duration(milliseconds)*time.Millisecond, 0), maxWait)
	listing, err := readListing(response)
	if err == nil {
		answer.Backends, err = listing.backendsFor(service, from.Addr().IsLoopback())
	}
	if err != nil {
		return Answer{}, wait, err
	}
	for _, member := range listing.Nodes {
		answer.Nodes = append(answer.Nodes, netip.AddrPortFrom(member, from.Port()).String())
	}
	slices.Sort(answer.Nodes)
	return answer, wait, nil
}

func readListing(response *http.Response) (listing Listing, err error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch code := response.StatusCode; {
	case err != nil:
		return listing, explain(err)
	case code == http.StatusUnauthorized, strings.Contains(string(body), "HTTP request to an HTTPS server"):
		return listing, errors.New("its http.webConfigFile demands TLS or a password, which follow does not support")
	case code == http.StatusNotFound:
		return listing, errors.New("it is too old to be followed, or is not cpvip")
	case code == http.StatusServiceUnavailable:
		return listing, errors.New("it is not in contact with its cluster")
	case code != http.StatusOK || len(body) > maxAnswerBytes || json.Unmarshal(body, &listing) != nil:
		return listing, errors.New("its answer is not cpvip's")
	}
	return listing, nil
}

// explain leaves out the local port, which would change the text at every try.
func explain(err error) error {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("its name does not resolve: " + dnsErr.Err)
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return errors.New("it does not answer")
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("it cannot be reached (%w)", opErr.Err)
	}
	return errors.New("its answer is not cpvip's")
}
