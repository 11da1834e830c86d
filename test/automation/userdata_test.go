//go:build programs

package automation

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	cloudInitFile  = "../../deploy/cloud-init/cpvip.yaml"
	clusterAPIFile = "../../deploy/cluster-api/control-plane.yaml"
)

type userFile struct {
	Path, Permissions, Content string
	ContentFrom                struct{ Secret struct{ Name, Key string } } `yaml:"contentFrom"`
}

// boot does what cloud-init would: it writes the files, and runs the commands as one script.
// It reports whether a kubeadm after them would run, and what they printed.
func (m *machine) boot(files []userFile, commands []string) (goesOn bool, output string) {
	m.t.Helper()
	for _, file := range files {
		mode, err := strconv.ParseUint(file.Permissions, 8, 32)
		lab.Check(m.t, err)
		lab.Check(m.t, os.Chmod(m.WriteFile(file.Path, file.Content), fs.FileMode(mode)))
	}
	result := m.sh(strings.Join(commands, "\n") + "\necho kubeadm runs")
	return strings.Contains(result.Stdout, "kubeadm runs"), result.Stdout + result.Stderr
}

// requireBoot boots two machines. The values are those that differ from site to site.
func requireBoot(t *testing.T, render func(url, checksum, secret string) ([]userFile, []string)) {
	c, machines := newMachines(t, 2)
	url, checksum := publish(t, c, packageFile(t, "tar.gz"))
	for _, wrong := range []struct{ checksum, secret, want string }{
		{strings.Repeat("0", 64), rig.Secret, "did NOT match"},
		{checksum, "__CPVIP_SECRET__", "placeholder"},
	} {
		if goesOn, output := machines[0].boot(render(url, wrong.checksum, wrong.secret)); goesOn || machines[0].pid() != 0 || !strings.Contains(output, wrong.want) {
			t.Fatalf("the boot must stop with %q:\n%s", wrong.want, output)
		}
	}
	for _, m := range machines {
		if goesOn, output := m.boot(render(url, checksum, rig.Secret)); !goesOn || len(c.Holders()) != 1 {
			t.Fatalf("%s has no endpoint for kubeadm:\n%s", m.Name, output)
		}
		m.requireInstalled()
		m.API.Start()
		c.AwaitServing()
	}
	machines[0].AwaitStatus("both apiservers are backends", func(s status.Status) bool { return rig.CountBackends(s, status.BackendReady) == 2 })
}

func TestTheCloudInitFileBringsUpTheEndpoint(t *testing.T) {
	t.Parallel()
	requireBoot(t, func(url, checksum, secret string) ([]userFile, []string) {
		var data struct {
			Files    []userFile `yaml:"write_files"`
			Commands []string   `yaml:"runcmd"`
		}
		text := strings.NewReplacer("__CPVIP_URL__", url, "__CPVIP_SHA256__", checksum, "__CPVIP_SECRET__", secret).Replace(read(t, cloudInitFile))
		lab.Check(t, yaml.Unmarshal([]byte(text), &data))
		return data.Files, data.Commands
	})
}

func TestCloudInitAcceptsTheFile(t *testing.T) {
	t.Parallel()
	program := lab.Program(t, "cloud-init", "see docs/development.md#testing-the-automation")
	host := lab.NewHost(t, "node")
	check := func(text string) lab.Result {
		return host.Run([]string{program, "schema", "--config-file", host.WriteFile("/run/user-data", text)})
	}
	text := read(t, cloudInitFile)
	if result := check(text); result.Code != 0 {
		t.Errorf("%+v", result)
	}
	if result := check(strings.Replace(text, "permissions:", "mode:", 1)); result.Code == 0 || !strings.Contains(result.Stderr, "'mode'") {
		t.Errorf("a wrong key passes: %+v", result)
	}
}

// renderClusterAPI fills in the variables as clusterctl would.
func renderClusterAPI(t *testing.T, url, checksum string) string {
	values := map[string]string{
		"CLUSTER_NAME": "lab", "KUBERNETES_VERSION": "v1.34.0", "MACHINE_TEMPLATE_KIND": "Metal3MachineTemplate",
		"CONTROL_PLANE_ENDPOINT_IP": rig.VIP.String(), "CPVIP_URL": url, "CPVIP_SHA256": checksum,
	}
	return regexp.MustCompile(`\$\{.*?\}`).ReplaceAllStringFunc(read(t, clusterAPIFile), func(reference string) string {
		name := strings.Trim(reference, "${}")
		if values[name] == "" || !strings.Contains(read(t, "../../docs/automation.md"), "`"+name+"`") {
			t.Errorf("%s is not a documented variable", reference)
		}
		return values[name]
	})
}

func TestTheClusterAPISnippetBringsUpTheEndpoint(t *testing.T) {
	t.Parallel()
	requireBoot(t, func(url, checksum, secret string) ([]userFile, []string) {
		var controlPlane struct {
			Spec struct {
				Config struct {
					Files    []userFile
					Commands []string `yaml:"preKubeadmCommands"`
				} `yaml:"kubeadmConfigSpec"`
			}
		}
		lab.Check(t, yaml.Unmarshal([]byte(renderClusterAPI(t, url, checksum)), &controlPlane))
		config := controlPlane.Spec.Config
		for i, file := range config.Files {
			if from := file.ContentFrom.Secret; from.Name == "lab-cpvip" && from.Key == "secret" {
				config.Files[i].Content = secret
			}
		}
		return config.Files, config.Commands
	})
}

func TestClusterAPIsSchemaAcceptsTheSnippet(t *testing.T) {
	t.Parallel()
	cache, err := exec.CommandContext(t.Context(), "go", "env", "GOMODCACHE").Output()
	lab.Check(t, err)
	crd := fmt.Sprintf("%s/%s/controlplane/kubeadm/config/crd/bases/controlplane.cluster.x-k8s.io_kubeadmcontrolplanes.yaml", strings.TrimSpace(string(cache)), clusterAPI)
	host := lab.NewHost(t, "node")
	check := func(text string) lab.Result {
		// Debian's own Python has the modules from its packages.
		return host.Run([]string{"/usr/bin/python3", rig.Checkout(t) + "/test/automation/testdata/crdcheck.py", crd}, lab.Stdin(text))
	}
	text := renderClusterAPI(t, "https://files.example.com/cpvip.tar.gz", strings.Repeat("0", 64))
	if result := check(text); result.Code != 0 {
		t.Errorf("this needs python3-jsonschema and python3-yaml: %+v", result)
	}
	wrong := strings.NewReplacer("key: secret", "field: secret", `"0700"`, "0700").Replace(text)
	lab.RequirePhrases(t, check(wrong).Stderr, "'field' was unexpected", "'key' is a required property", "is not of type 'string'")
}
