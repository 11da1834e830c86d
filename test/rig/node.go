package rig

import (
	"strings"

	"github.com/cpvip/cpvip/test/lab"
)

// Node is a control-plane host.
type Node struct {
	*lab.Host
	API *lab.APIServer
	// Daemon is the latest "cpvip run": stop, kill, freeze or signal it there.
	Daemon *lab.Process
	// ConfigFile and Socket are at their default places among the host's own
	// files; these are the paths by which the test reaches them.
	ConfigFile, Socket string
	// Program is the cpvip that the node runs, if not the one from [Binary].
	Program string

	t       lab.TB
	cluster *Cluster
	runs    []*lab.Process
	haproxy *lab.Process
}

// WriteConfig replaces the node's config file.
func (n *Node) WriteConfig(text string) {
	n.t.Helper()
	n.ConfigFile = n.WriteFile("/etc/cpvip/cpvip.yaml", withForwarding(text))
}

// InstallCA writes the cluster's CA certificate where kubeadm does.
func (n *Node) InstallCA() {
	n.t.Helper()
	n.WriteFile(kubeadmCA, n.cluster.CA.PEM)
}

// Launch runs the daemon, without waiting for it. A data race or a panic in it
// fails the test.
func (n *Node) Launch(options ...lab.Option) *lab.Process {
	n.t.Helper()
	n.Daemon = n.Background([]string{"run"}, options...)
	n.runs = append(n.runs, n.Daemon)
	return n.Daemon
}

// Start runs the daemon, and waits until it answers.
func (n *Node) Start(options ...lab.Option) {
	n.t.Helper()
	n.Launch(options...)
	n.Status()
}

// Stop sends the daemon SIGTERM, and fails the test unless it exits with 0.
func (n *Node) Stop() {
	n.t.Helper()
	if result := n.Daemon.Stop(); result.Code != 0 {
		n.t.Fatalf("cpvip on %s exited with %d", n.Name, result.Code)
	}
}

// Kill ends the daemon with SIGKILL.
func (n *Node) Kill() { n.Daemon.Kill() }

// Running reports whether the daemon has been started and has not ended.
func (n *Node) Running() bool { return n.Daemon != nil && n.Daemon.Running() }

// Log returns all that the node's daemons have logged.
func (n *Node) Log() string {
	var log strings.Builder
	for _, run := range n.runs {
		log.WriteString(run.Output())
	}
	return log.String()
}

// PowerOff makes the node vanish: nothing on it says goodbye.
func (n *Node) PowerOff() {
	n.t.Helper()
	n.Detach()
	if n.Running() {
		n.Kill()
	}
	n.API.Kill()
	for _, vip := range n.cluster.VIPs {
		n.RemoveAddress(vip)
	}
}

// PowerOn undoes [Node.PowerOff].
func (n *Node) PowerOn(options ...lab.Option) {
	n.t.Helper()
	n.Attach()
	n.API.Start()
	n.Start(options...)
}

// CLI runs a cpvip command on the node, and waits for it.
func (n *Node) CLI(args ...string) lab.Result {
	n.t.Helper()
	return n.CLIWith(args)
}

// CLIWith is [Node.CLI] with options.
func (n *Node) CLIWith(args []string, options ...lab.Option) lab.Result {
	n.t.Helper()
	result := n.Run(n.command(args), n.withEnvironment(options)...)
	n.rejectCrash(result.Stderr)
	return result
}

// MustCLI runs a command that has to exit with 0, and returns what it printed.
func (n *Node) MustCLI(args ...string) string {
	n.t.Helper()
	result := n.CLI(args...)
	if result.Code != 0 {
		n.t.Fatalf("cpvip %s on %s exited with %d:\n%s%s", strings.Join(args, " "), n.Name, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Background starts a cpvip command on the node.
func (n *Node) Background(args []string, options ...lab.Option) *lab.Process {
	n.t.Helper()
	process := n.Host.Start(n.command(args), n.withEnvironment(options)...)
	n.t.Cleanup(func() {
		process.Kill()
		n.rejectCrash(process.Output())
	})
	return process
}

func (n *Node) command(args []string) []string {
	n.t.Helper()
	if n.Program != "" {
		return append([]string{n.Program}, args...)
	}
	return append([]string{Binary(n.t)}, args...)
}

func (n *Node) withEnvironment(options []lab.Option) []lab.Option {
	return append([]lab.Option{lab.Env(
		"CPVIP_NODE_NAME="+n.Name, "CPVIP_CONFIG=", "CPVIP_SOCKET=", "NOTIFY_SOCKET=",
		"GORACE=atexit_sleep_ms=0", // By default, each exit takes a second.
	)}, options...)
}

func (n *Node) rejectCrash(output string) {
	n.t.Helper()
	for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if _, report, found := strings.Cut("\n"+output, sign); found {
			n.t.Errorf("cpvip on %s: %s%s", n.Name, sign, report[:min(len(report), 8<<10)])
		}
	}
}
