package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// listedConnection spells the JSON's names itself, as a script does. A log line has them too.
type listedConnection struct {
	Client        string    `json:"client"`
	Service       string    `json:"service"`
	Backend       string    `json:"backend"`
	Source        string    `json:"source"`
	Since         time.Time `json:"since"`
	BytesSent     int       `json:"bytesSent"`
	BytesReceived int       `json:"bytesReceived"`
	Duration      float64   `json:"duration"`
	ClosedBy      string    `json:"closedBy"`
	Reason        string    `json:"reason"`
}

func awaitLogged(t *testing.T, node *rig.Node, client net.Conn) (logged listedConnection) {
	t.Helper()
	field := fmt.Sprintf(`"client":%q`, client.LocalAddr())
	node.Daemon.AwaitOutput(field)
	for line := range strings.Lines(node.Log()) {
		if strings.Contains(line, field) {
			lab.Check(t, json.Unmarshal([]byte(line), &logged))
		}
	}
	return logged
}

func TestARequestCanBeTracedToItsClient(t *testing.T) {
	rig.NeedsRelay(t, "a direct client is logged on its backend's node")
	t.Parallel()
	const services = "services: [{name: api, port: 6443}, {name: who, port: 7000}]\n"
	c := rig.New(t, rig.Options{Extra: services + "log: {level: error, connections: true}"})
	for _, node := range c.Nodes {
		node.Serve(":7000", func(conn net.Conn) {
			fmt.Fprintln(conn, conn.RemoteAddr(), conn.LocalAddr())
			lab.Echo(conn)
		})
	}
	c.Start()
	c.AwaitHealthy()
	holder := c.AwaitHolder()
	standby := c.Others(holder)[0]
	open := func() (conn net.Conn, want listedConnection) {
		conn, err := c.Client.Dial("tcp", "192.0.2.100:7000")
		lab.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		fmt.Fprintln(conn, "hello")
		reader := bufio.NewReader(conn)
		greeting, _ := reader.ReadString('\n')
		_, err = reader.ReadString('\n')
		lab.Check(t, err)
		source, backend, _ := strings.Cut(strings.TrimSpace(greeting), " ")
		return conn, listedConnection{Client: conn.LocalAddr().String(), Service: "who", Backend: backend, Source: source, BytesSent: 6, BytesReceived: len(greeting) + 6}
	}
	watch := c.OpenWatch(c.Client, c.Endpoint())
	first, want := open()
	second, other := open()

	holder.MustCLI("restart")
	listed := rig.JSON[[]listedConnection](standby, "connections", "--client", want.Client)
	if want.Since = listed[0].Since; len(listed) != 1 || listed[0] != want || time.Since(want.Since).Abs() > lab.Patience {
		t.Errorf("after a restart in place: %+v, want %+v", listed, want)
	}
	for filter, count := range map[string]int{
		"": 3, "--service who": 2, "--client 192.0.2.50": 3, "--client 192.0.2.0/24": 3, "--client 198.51.100.0/24": 0,
		"--backend " + other.Backend: 1, "--service api --backend " + watch.Backend: 1, "--backend 192.0.2.99": 0,
	} {
		if got := rig.JSON[[]listedConnection](standby, strings.Fields("connections "+filter)...); len(got) != count || got == nil {
			t.Errorf("%q: %+v, want %d", filter, got, count)
		}
	}
	lab.RequirePhrases(t, holder.MustCLI("connections"), "CLIENT", want.Client, want.Source)
	standby.RequireRefusal(1, "the config has api, who", "connections", "--service", "whom")
	standby.RequireRefusal(1, "neither a member nor a backend", "connections", "--backend", "cp9")
	standby.RequireRefusal(2, "is not an address", "connections", "--client", "laptop")

	lab.Check(t, first.Close())
	logged := awaitLogged(t, holder, first)
	want.Since, want.Duration, want.ClosedBy, want.Reason = time.Time{}, logged.Duration, "client", "closed"
	if logged != want || logged.Duration <= 0 {
		t.Errorf("logged %+v, want %+v", logged, want)
	}
	standby.MustCLI("handover", standby.Name)
	if logged := awaitLogged(t, holder, second); logged.ClosedBy != "cpvip" || logged.Reason != "vip-moved" {
		t.Errorf("after a handover: %+v", logged)
	}
	if count := strings.Count(holder.Log(), `"msg":"connection"`); count > 3 {
		t.Errorf("%d lines for three clients: the nodes' own checks are logged", count)
	}

	t.Log("the HTTP port names no client")
	open()
	for _, route := range []string{"status", "metrics", "traffic", "backends", "connections", "events"} {
		response, err := c.Client.HTTPClient(nil).Get(fmt.Sprintf("http://%s:7641/%s", standby.IP, route))
		lab.Check(t, err)
		if body, _ := io.ReadAll(response.Body); strings.Contains(string(body), "192.0.2.50") {
			t.Errorf("/%s has a client's address: %s", route, body)
		}
		_ = response.Body.Close()
	}

	t.Log("a reload turns the log off")
	standby.WriteConfig(strings.Replace(c.Config, "connections: true", "connections: false", 1))
	standby.MustCLI("reload")
	standby.Stop()
	if strings.Contains(standby.Log(), `"msg":"connection"`) {
		t.Error("a connection was logged")
	}
}

func TestMoreConnectionsThanOneReplyHoldsAreListedFromAStandby(t *testing.T) {
	t.Parallel()
	const count = 1100
	c := rig.New(t, rig.Options{Nodes: 2, Extra: "services: [{port: 7000, backends: [192.0.2.50], check: none}]"})
	c.Client.Serve(":7000", func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) })
	c.Start()
	for range count {
		conn, err := c.Client.Dial("tcp", "192.0.2.100:7000")
		lab.Check(t, err)
		defer conn.Close()
	}
	standby := c.Others(c.AwaitHolder())[0]
	standby.AwaitStatus("all are open", func(s status.Status) bool { return s.Services[0].Connections == count })
	listed, clients := rig.JSON[[]listedConnection](standby, "connections"), map[string]bool{}
	for _, connection := range listed {
		clients[connection.Client] = true
	}
	if len(listed) != count || len(clients) != count {
		t.Errorf("%d are listed, of %d clients", len(listed), len(clients))
	}
}
