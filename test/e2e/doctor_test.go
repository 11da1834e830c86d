package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/doctor"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// diagnosis is what cpvip doctor said on one node.
type diagnosis struct {
	doctor.Report
	t      *testing.T
	output string
}

// diagnose runs the doctor on a node whose config is as private as a real one.
func diagnose(t *testing.T, node *rig.Node, options ...lab.Option) diagnosis {
	t.Helper()
	lab.Check(t, os.Chmod(node.ConfigFile, 0o600))
	return diagnoseWith(t, node, nil, options...)
}

func diagnoseWith(t *testing.T, node *rig.Node, args []string, options ...lab.Option) diagnosis {
	t.Helper()
	result := node.CLIWith(append([]string{"doctor", "-o", "json"}, args...), options...)
	d := diagnosis{t: t, output: result.Stdout}
	if err := json.Unmarshal([]byte(result.Stdout), &d.Report); err != nil {
		t.Fatalf("%v: %s%s", err, result.Stdout, result.Stderr)
	}
	if want := min(d.Count(diag.Failure), 1); result.Code != want {
		t.Errorf("exit code %d, want %d:\n%s", result.Code, want, d.output)
	}
	for _, f := range d.Findings {
		if f.Seen == "" || f.Why == "" || f.Fix == "" {
			t.Errorf("a finding lacks a part: %+v", f)
		}
	}
	return d
}

// has requires a finding that mentions each phrase.
func (d diagnosis) has(severity diag.Severity, code string, phrases ...any) diagnosis {
	d.t.Helper()
	if !slices.ContainsFunc(d.Findings, func(f diag.Finding) bool {
		lacks := func(phrase any) bool { return !strings.Contains(f.Seen+" "+f.Why+" "+f.Fix, fmt.Sprint(phrase)) }
		return f.Severity == severity && f.Code == code && !slices.ContainsFunc(phrases, lacks)
	}) {
		d.t.Errorf("on %s, no %s %s with %v:\n%s", d.Node, severity, code, phrases, d.output)
	}
	return d
}

// only requires that every warning and failure has one of the codes.
func (d diagnosis) only(codes ...string) diagnosis {
	d.t.Helper()
	for _, f := range d.Findings {
		if f.Severity != diag.Note && !slices.Contains(codes, f.Code) {
			d.t.Errorf("on %s, a false alarm: %+v", d.Node, f)
		}
	}
	return d
}

// impersonate runs cpvip under another program's name, which is all that /proc tells apart.
func impersonate(t *testing.T, host *lab.Host, name string, args ...string) *lab.Process {
	t.Helper()
	program := filepath.Join(lab.TempDir(t), name)
	lab.Check(t, os.Symlink(rig.Binary(t), program))
	return host.Start(append([]string{program}, args...), lab.Env("CPVIP_SOCKET="+program+".sock"))
}

// impersonateIdle is a process that does nothing, with one argument of the caller's.
func impersonateIdle(t *testing.T, host *lab.Host, name, argument string) *lab.Process {
	t.Helper()
	return impersonate(t, host, name, "wait", "--for=vip", "--timeout=1h", "--node-name", argument)
}

// impersonateProxy is a working TCP proxy from a port on all addresses to a backend.
func impersonateProxy(t *testing.T, host *lab.Host, name string, port int, backend string) *lab.Process {
	t.Helper()
	file := host.WriteFile("/etc/"+name+"/config.yaml",
		fmt.Sprintf("http: {listen: 'off'}\nservices: [{port: %d, backends: [%q], check: {type: none}}]\n", port, backend))
	proxy := impersonate(t, host, name, "run", "--config", file)
	lab.Eventually(t, name+" listens", func() bool {
		conn, err := host.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		return err == nil && conn.Close() == nil
	})
	return proxy
}

func namedWithPID(name string, process *lab.Process) string {
	return fmt.Sprintf("%s (pid %d)", name, process.PID())
}

func TestDoctorHasNothingToSayOfAHealthyCluster(t *testing.T) {
	t.Parallel()
	for _, steering := range []string{"auto", "nftables"} {
		t.Run(steering, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, rig.Options{Extra: "steering: " + steering})
			for _, node := range c.Nodes {
				writeKubeconfig(node, "192.0.2.100:6443")
			}
			impersonateIdle(t, c.Nodes[0].Host, "kubelet", "--node-ip=192.0.2.11")
			diagnose(t, c.Nodes[0]).only().has(diag.Note, "daemon-not-running")

			c.Start()
			c.ForbidMoves()
			holder := c.AwaitHolder()
			standby := c.Others(holder)[0]
			logs := func() string {
				return c.Nodes[0].API.ErrorLog() + c.Nodes[1].API.ErrorLog() + c.Nodes[2].API.ErrorLog()
			}
			before := logs()
			if diagnose(t, holder).only(); logs() != before {
				t.Errorf("the doctor wrote to an apiserver's log: %s", logs())
			}
			if d := diagnose(t, standby).only(); steering == "nftables" {
				d.has(diag.Note, "nftables-steering", "7642", "firewall")
			}
			if text := standby.MustCLI("doctor"); !strings.Contains(text, "no problems found on "+standby.Name) {
				t.Errorf("the text is:\n%s", text)
			}

			t.Log("a node whose daemon has yet to start knows the holder from a stranger")
			standby.Stop()
			diagnose(t, standby).only()
		})
	}
}

func TestDoctorBeforeKubeadmInitOnlyTakesNotesAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{NoAPIServers: true, NoCAFile: true, Extra: "steering: nftables"})
	node := c.Nodes[0]
	state := func() string {
		_, err := os.Stat(node.Socket)
		tables, _ := firewallOf(t, node.Host).ListTables()
		return fmt.Sprint(node.Addresses(), len(tables), err)
	}
	before := state()
	diagnose(t, node).only().has(diag.Note, "no-backend-yet").has(diag.Note, "member-missing", "192.0.2.12")
	if after := state(); after != before {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
	node.Start()
	c.AwaitHolder()
	diagnose(t, node).only("member-missing")
}

func TestDoctorNamesTheProgramOnAPort(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, NoAPIServers: true, NoCAFile: true,
		Extra: "services: [{port: 6443}, {port: 2222, address: 127.0.0.1, backendPort: 6443}, {port: 443, backendPort: 6443}]"})
	node, other := c.Nodes[0], c.Nodes[1]
	haproxy := impersonateProxy(t, node.Host, "haproxy", 6443, "192.0.2.12:1")
	sshd := impersonateProxy(t, node.Host, "sshd", 2222, "192.0.2.12:1")
	nginx := impersonateProxy(t, node.Host, "nginx", 443, "192.0.2.12:1")
	exporter := impersonateProxy(t, node.Host, "exporter", 7641, "192.0.2.12:1")
	node.ListenPacket("udp", ":7640")
	diagnose(t, node).
		has(diag.Failure, "port-in-use", namedWithPID("haproxy", haproxy), "6443", "Port 6443 is in use").
		has(diag.Failure, "port-in-use", namedWithPID("sshd", sshd), "2222").
		has(diag.Warning, "port-shadowed", namedWithPID("nginx", nginx), "443").
		has(diag.Failure, "port-in-use", namedWithPID("exporter", exporter), "http.listen").
		has(diag.Failure, "port-in-use", fmt.Sprintf("(pid %d)", os.Getpid()), "UDP", "gossipPort")

	t.Log("a program that is no known proxy gives itself away by not speaking TLS")
	squatter := impersonateProxy(t, other.Host, "squatter", 6443, "192.0.2.11:1")
	diagnose(t, other).has(diag.Failure, "port-in-use", namedWithPID("squatter", squatter)).only("port-in-use", "no-backend")
}

func TestDoctorFindsRivalsAndACarelessKubeletOnItsOwnNodeOnly(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2})
	node := c.Nodes[0]
	keepalived := impersonateIdle(t, node.Host, "keepalived", "x")
	kubeVIP := impersonateIdle(t, node.Host, "kube-vip", "x")
	kubelet := impersonateIdle(t, node.Host, "kubelet", "--v=2")
	misled := impersonateIdle(t, node.Host, "kubelet", "--node-ip=192.0.2.100")
	diagnose(t, node).only("rival-running", "kubelet-node-ip").
		has(diag.Warning, "rival-running", namedWithPID("keepalived", keepalived), "systemctl disable").
		has(diag.Warning, "rival-running", namedWithPID("kube-vip", kubeVIP), "kube-vip.yaml").
		has(diag.Warning, "kubelet-node-ip", namedWithPID("kubelet", kubelet), "--node-ip=192.0.2.11").
		has(diag.Warning, "kubelet-node-ip", namedWithPID("kubelet", misled), "not the node's own")
	diagnose(t, c.Nodes[1]).only()
}

func TestDoctorFindsMissingPrivileges(t *testing.T) {
	rig.NeedsRelay(t, "it runs without BPF")
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1, Extra: "steering: bpf"})
	node := c.Nodes[0]
	diagnose(t, node, lab.Without(unix.CAP_NET_RAW)).has(diag.Failure, "missing-capability", "CAP_NET_RAW")
	diagnose(t, node, lab.Without(unix.CAP_BPF, unix.CAP_SYS_ADMIN)).only("no-steering").has(diag.Failure, "no-steering", "bpf", "CAP_BPF")

	node.WriteConfig("services: [{port: 443, backends: [192.0.2.11:6443]}]")
	diagnoseWith(t, node, nil, lab.Unprivileged()).only("missing-capability").has(diag.Failure, "missing-capability", "CAP_NET_BIND_SERVICE")
}

func TestDoctorFindsAnOpenSecretAndALowLimit(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1})
	node := c.Nodes[0]
	d := diagnoseWith(t, node, nil, lab.MaxFiles(1024)).only("secret-readable", "low-descriptor-limit").
		has(diag.Warning, "secret-readable", "0644", "chmod 600 /etc/cpvip/cpvip.yaml").
		has(diag.Warning, "low-descriptor-limit", "LimitNOFILE")
	if strings.Contains(d.output, rig.Secret) {
		t.Error("the secret was printed")
	}

	node.WriteFile("/etc/cpvip/secret", rig.Secret)
	node.WriteConfig("vip: 192.0.2.100\nsecretFile: secret")
	c.Start(lab.MaxFiles(1024))
	diagnose(t, node).has(diag.Warning, "secret-readable", "/etc/cpvip/secret").has(diag.Warning, "low-descriptor-limit", "the daemon has")
}

func TestDoctorFindsAConfigThatTheUnitCouldNotRead(t *testing.T) {
	if lab.Rootless() {
		t.Skip("a user namespace has only one user; run as root")
	}
	t.Parallel()
	node := rig.New(t, rig.Options{Nodes: 1}).Nodes[0]
	lab.Check(t, errors.Join(os.Chmod(node.ConfigFile, 0o600), os.Chown(node.ConfigFile, 1000, 1000)))
	diagnose(t, node).has(diag.Failure, "file-not-roots", "chown root /etc/cpvip/cpvip.yaml")
	asTheUnit := node.CLIWith([]string{"run"}, lab.Without(unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH))
	lab.RequirePhrases(t, asTheUnit.Stderr, "give it to root")
}

func TestDoctorTellsAnOutageFromAFirstStartWithoutTheCA(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 1, NoCAFile: true})
	c.AwaitServing()
	c.Nodes[0].API.Kill()
	diagnose(t, c.Nodes[0]).has(diag.Failure, "no-backend")
}

func TestDoctorExaminesTheDaemonAndItsFile(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 1})
	node := c.Nodes[0]
	node.WriteConfig(c.Config + "failoverTime: 2s")
	diagnose(t, node).only("config-not-loaded").has(diag.Warning, "config-not-loaded", "cpvip reload")

	node.WriteConfig("vipp: 192.0.2.100")
	if result := node.CLI("doctor"); result.Code != 2 || !strings.Contains(result.Stderr, "cpvip.yaml:1") {
		t.Errorf("with a wrong config: %+v", result)
	}

	node.WriteConfig(c.Config)
	node.Daemon.Freeze()
	diagnose(t, node).has(diag.Failure, "daemon-stuck", "frozen")
}
