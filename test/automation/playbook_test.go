//go:build programs || soak

package automation

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

type vars = map[string]any

// controller runs the example playbook with the example inventory. It reaches a
// machine by entering its namespaces, where a real one would use SSH and sudo.
type controller struct {
	t             *testing.T
	cluster       *rig.Cluster
	dir, playbook string
	// hosts has each machine's variables, by its name in the inventory.
	hosts map[string]vars
}

func newController(t *testing.T, c *rig.Cluster) *controller {
	return &controller{t: t, cluster: c, dir: t.TempDir(), playbook: rig.Checkout(t) + "/deploy/ansible/cpvip.yaml", hosts: map[string]vars{}}
}

func (a *controller) add(name string, m *machine, own vars) {
	python := filepath.Join(a.dir, name+"-python")
	lab.Check(a.t, os.WriteFile(python, []byte("#!/bin/sh\nexec "+strings.Join(m.enter, " ")+" python3 \"$@\"\n"), 0o755))
	a.hosts[name] = vars{
		"ansible_connection": "local", "ansible_become": false, "ansible_python_interpreter": python,
		"ansible_remote_tmp": filepath.Join(a.dir, name), "cpvip_secret": rig.Secret,
	}
	maps.Copy(a.hosts[name], own)
}

// vault encrypts the secret as docs/automation.md does, and returns the flags that use it.
func (a *controller) vault() []string {
	a.t.Helper()
	password, file := a.cluster.Client.WriteFile("/run/password", "password"), filepath.Join(a.dir, "secret.yaml")
	argv := []string{"ansible-vault", "encrypt_string", "--vault-password-file", password, "--stdin-name", "cpvip_secret", "--output", file}
	if result := a.cluster.Client.Run(argv, a.environment(), lab.Stdin(rig.Secret+"\n")); result.Code != 0 {
		a.t.Fatalf("%+v", result)
	}
	return []string{"-e", "@" + file, "--vault-password-file", password}
}

func (a *controller) environment() lab.Option {
	return lab.Env("ANSIBLE_HOME="+a.dir, "ANSIBLE_PIPELINING=1", "ANSIBLE_NOCOLOR=1", "LC_ALL=C.UTF-8")
}

// playResult is the end of a run.
type playResult struct {
	t *testing.T
	lab.Result
}

// play runs on some hosts, separated by commas. Every run shows all that it can, and must not show a secret.
func (a *controller) play(hosts string, flags ...string) playResult {
	a.t.Helper()
	inventory, err := json.Marshal(vars{"all": vars{"hosts": a.hosts}})
	lab.Check(a.t, err)
	path := filepath.Join(a.dir, "lab.json")
	lab.Check(a.t, os.WriteFile(path, inventory, 0o600))

	example := rig.Checkout(a.t) + "/deploy/ansible/inventory.yaml"
	argv := []string{lab.Program(a.t, "ansible-playbook", "install ansible-core"), a.playbook, "-i", example, "-i", path, "--limit", hosts, "--diff", "-vvv"}
	process := a.cluster.Client.Start(append(argv, flags...), a.environment())
	lab.Within(a.t, 5*time.Minute, "ansible-playbook ends", func() bool { return !process.Running() })
	if strings.Contains(process.Output(), rig.Secret) {
		a.t.Errorf("the secret is in Ansible's output")
	}
	return playResult{a.t, process.Wait()}
}

var (
	taskTitle = regexp.MustCompile(`^TASK \[(?:cpvip : )?(.*)\]`)
	taskEnd   = regexp.MustCompile(`^(changed|fatal): \[(\w+)\]`)
)

// outline has a line for each task that changed something or failed.
func (r playResult) outline() string {
	var task string
	var lines []string
	for line := range strings.Lines(r.Stdout) {
		if title := taskTitle.FindStringSubmatch(line); title != nil {
			task = title[1]
		} else if end := taskEnd.FindStringSubmatch(line); end != nil {
			lines = append(lines, end[2]+" "+end[1]+": "+task)
		}
	}
	return strings.Join(lines, "\n")
}

// succeeds requires that exactly these tasks changed something.
func (r playResult) succeeds(outline ...string) playResult {
	r.t.Helper()
	if want := strings.Join(outline, "\n"); r.Code != 0 || r.outline() != want {
		r.t.Fatalf("exit code %d, after:\n%s\nwant 0, after:\n%s", r.Code, r.outline(), want)
	}
	return r
}

// fails requires that the last failure has these phrases.
func (r playResult) fails(phrases ...string) playResult {
	r.t.Helper()
	last := strings.LastIndex(r.Stdout, "\nfatal: ")
	if r.Code != 2 || last < 0 {
		r.t.Fatalf("exit code %d, want 2, after:\n%s", r.Code, r.outline())
	}
	lab.RequirePhrases(r.t, r.Stdout[last:], phrases...)
	return r
}

func changed(host string, tasks ...string) (outline []string) {
	for _, task := range tasks {
		outline = append(outline, host+" changed: "+task)
	}
	return outline
}

// The role's tasks that can change something.
const (
	copyPackage     = "Copy the package"
	downloadPackage = "Download the package"
	install         = "Install the package"
	makeFolder      = "Make the config's folder"
	writeSecret     = "Write the secret"
	writeConfig     = "Write the config"
	startUnit       = "Enable and start the unit"
	reload          = "Reload the config"
	handOver        = "Hand the VIP over"
	restart         = "Restart in place"
	wouldStart      = "Report what check mode has skipped"
)
