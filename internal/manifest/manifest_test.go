package manifest

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
)

const (
	defaultPath = "/etc/cpvip/cpvip.yaml"
	withVIP     = "vip: 192.0.2.100\npeers: [192.0.2.11]\nsecret: sixteen-characters-or-more\n"
)

var defaultOptions = Options{Image: DefaultImage, SocketPath: "/run/cpvip/cpvip.sock", StateDir: "/var/lib/cpvip"}

func render(t *testing.T, path, text string, options Options) ([]byte, []string, error) {
	t.Helper()
	cfg, err := config.Parse(path, []byte(text))
	lab.Check(t, err)
	return Render(cfg, options)
}

func containerFor(t *testing.T, path, text string, options Options) container {
	t.Helper()
	manifest, _, err := render(t, path, text, options)
	lab.Check(t, err)
	var p pod
	lab.Check(t, yaml.Unmarshal(manifest, &p))
	return p.Spec.Containers[0]
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	lab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lab.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestShippedManifestMatchesTheDefaultConfig(t *testing.T) {
	got, _, err := render(t, defaultPath, withVIP, defaultOptions)
	lab.Check(t, err)
	want, err := os.ReadFile("../../deploy/static-pod/cpvip.yaml")
	lab.Check(t, err)
	if string(got) != string(want) {
		t.Errorf("deploy/static-pod/cpvip.yaml should be:\n%s", got)
	}
}

func TestCapabilitiesAreOnlyThoseNeeded(t *testing.T) {
	const https = "services: [{port: 443, backends: ['192.0.2.11:6443']"
	const direct = "services: [{port: 6443, forwarding: direct}]"
	for text, want := range map[string]string{
		withVIP:                        "NET_ADMIN NET_RAW BPF SYS_RESOURCE",
		withVIP + "steering: nftables": "NET_ADMIN NET_RAW",
		withVIP + "steering: nftables\n" + direct:     "NET_ADMIN NET_RAW BPF",
		withVIP + "gossipPort: 640":                   "NET_ADMIN NET_RAW BPF SYS_RESOURCE NET_BIND_SERVICE",
		withVIP + https + "}]":                        "NET_ADMIN NET_RAW BPF SYS_RESOURCE",
		withVIP + https + ", address: 127.0.0.1}]":    "NET_ADMIN NET_RAW BPF SYS_RESOURCE NET_BIND_SERVICE",
		withVIP + "steering: listen\n" + https + "}]": "NET_ADMIN NET_RAW NET_BIND_SERVICE",
		https + "}]": "NET_BIND_SERVICE",
		"services: [{port: 7443, backends: 192.0.2.11}]": "",
	} {
		got := containerFor(t, defaultPath, text, defaultOptions).SecurityContext.Capabilities.Add
		if strings.Join(got, " ") != want {
			t.Errorf("%s\ngives %v, want %s", text, got, want)
		}
	}
}

func TestOnlyBPFTurnsSeccompOff(t *testing.T) {
	for steering, want := range map[string]string{"auto": "Unconfined", "bpf": "Unconfined", "nftables": "RuntimeDefault", "listen": "RuntimeDefault"} {
		if got := containerFor(t, defaultPath, withVIP+"steering: "+steering, defaultOptions).SecurityContext.SeccompProfile.Type; got != want {
			t.Errorf("steering: %s gives %s, want %s", steering, got, want)
		}
	}
}

func TestStateIsKeptOnTheHost(t *testing.T) {
	for _, folder := range []string{"/var/lib/cpvip", "/run/cpvip", "/etc/cpvip"} {
		options := defaultOptions
		options.StateDir = folder
		c := containerFor(t, defaultPath, withVIP, options)
		mounts := slices.DeleteFunc(c.VolumeMounts, func(m volumeMount) bool { return m.MountPath != folder })
		if len(mounts) != 1 || mounts[0].ReadOnly || !strings.Contains(strings.Join(c.Command, " "), "--state-dir "+folder) {
			t.Errorf("%s: mounts %v, and runs %v", folder, mounts, c.Command)
		}
	}
}

func TestProbesNeedNoPort(t *testing.T) {
	options := defaultOptions
	options.SocketPath = "/run/other/cpvip.sock"
	got := containerFor(t, defaultPath, withVIP, options)
	for _, p := range []probe{got.StartupProbe, got.LivenessProbe} {
		if command := strings.Join(p.Exec.Command, " "); command != "cpvip probe --socket "+options.SocketPath {
			t.Errorf("the probe is %q", command)
		}
	}
}

func TestMounts(t *testing.T) {
	root := t.TempDir()
	writeFile(t, root+"/mixed/pki/ca.key", "")
	writeFile(t, root+"/web/web.yaml", "tls_server_config: {cert_file: tls.crt, key_file: /keys/tls.key}")
	writeFile(t, root+"/linked/cpvip.yaml", "")
	writeFile(t, root+"/home/.kube/config", "")
	lab.Check(t, os.Symlink("../mixed/pki/ca.crt", root+"/linked/ca.crt"))
	for _, name := range []string{"own/check.pem", "own/check.key", "shared/token", "shared/other.key", "public/ca.crt", "mixed/pki/ca.crt", "tmp/token", "closed/token", "closed/other"} {
		writeFile(t, root+"/"+name, "")
	}
	lab.Check(t, os.WriteFile(root+"/public/other.crt", nil, 0o600))
	for name, mode := range map[string]os.FileMode{"public": 0o755, "public/other.crt": 0o644, "tmp": os.ModeSticky | 0o777, "closed": 0o700, "closed/other": 0o644} {
		lab.Check(t, os.Chmod(root+"/"+name, mode))
	}
	lab.Check(t, os.Symlink("../elsewhere/token", root+"/own/link"))
	check := func(keys string) string { return "services: [{port: 6443, check: {" + keys + "}}]" }

	for name, c := range map[string]struct {
		path, text string
		want       []string
	}{
		"files beside the config": {defaultPath, check("caFile: /etc/cpvip/ca.crt"), []string{"/etc/cpvip"}},
		"files elsewhere": {
			defaultPath, check("caFile: /etc/cpvip2/a.crt, certFile: /pki/b.pem, keyFile: /pki/b.pem"),
			[]string{"/etc/cpvip", "/etc/cpvip2/a.crt", "/pki/b.pem"},
		},
		"folders with nothing else that is private": {
			defaultPath, check("caFile: " + root + "/public/ca.crt, certFile: " + root + "/own/check.pem, keyFile: " + root + "/own/check.key"),
			[]string{"/etc/cpvip", root + "/own", root + "/public"},
		},
		"folders with others' secrets": {
			defaultPath, check("caFile: " + root + "/mixed/pki/ca.crt, tokenFile: " + root + "/shared/token"),
			[]string{"/etc/cpvip", root + "/mixed/pki/ca.crt", root + "/shared/token"},
		},
		"a folder that anyone writes to":    {defaultPath, check("tokenFile: " + root + "/tmp/token"), []string{"/etc/cpvip", config.KubeadmCA, root + "/tmp/token"}},
		"a folder that others cannot enter": {defaultPath, check("tokenFile: " + root + "/closed/token"), []string{"/etc/cpvip", config.KubeadmCA, root + "/closed/token"}},
		"a link to another folder":          {defaultPath, check("tokenFile: " + root + "/own/link"), []string{"/etc/cpvip", config.KubeadmCA, root + "/own/link"}},
		"files that the web config names": {
			defaultPath, "http: {webConfigFile: " + root + "/web/web.yaml}",
			[]string{"/etc/cpvip", config.KubeadmCA, "/keys/tls.key", root + "/web"},
		},
		"a link out of the folder": {
			root + "/linked/cpvip.yaml", check("caFile: " + root + "/linked/ca.crt"),
			[]string{root + "/linked", root + "/mixed/pki/ca.crt"},
		},
		"a config above kubeadm's keys": {"/etc/kubernetes/cpvip.yaml", "", []string{"/etc/kubernetes/cpvip.yaml", config.KubeadmCA}},
		"a config in a home":            {root + "/home/cpvip.yaml", "", []string{root + "/home/cpvip.yaml", config.KubeadmCA}},
		"a config above other keys":     {root + "/mixed/cpvip.yaml", "", []string{root + "/mixed/cpvip.yaml", config.KubeadmCA}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, mount := range containerFor(t, c.path, withVIP+c.text, defaultOptions).VolumeMounts {
				if mount.ReadOnly {
					got = append(got, mount.MountPath)
				} else if mount.MountPath != "/run/cpvip" && mount.MountPath != "/var/lib/cpvip" {
					t.Errorf("%s is writable", mount.MountPath)
				}
			}
			slices.Sort(got)
			slices.Sort(c.want)
			if !slices.Equal(got, c.want) {
				t.Errorf("mounts %v, want %v", got, c.want)
			}
		})
	}
}

func TestAnUnusualFolderAndAMissingFileAreNoted(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "ca.crt")
	_, notes, err := render(t, "/srv/balancer/cpvip.yaml", withVIP+"services: [{port: 6443, check: {caFile: "+absent+"}}]", defaultOptions)
	lab.Check(t, err)
	if len(notes) != 2 || !strings.Contains(notes[0], "all of /srv/balancer") || !strings.Contains(notes[1], absent) {
		t.Errorf("notes: %q", notes)
	}
}

func TestRefusals(t *testing.T) {
	for phrase, c := range map[string]struct{ text, socket, state string }{
		"CA's private key":  {text: "services: [{port: 6443, check: {certFile: /pki/ca.crt, keyFile: /pki/ca.key}}]"},
		"the kubelet needs": {text: "http: {listen: '127.0.0.1:10248'}"},
		"plus two":          {text: "gossipPort: 2377"},
		"webConfigFile":     {text: "http: {webConfigFile: /absent/web.yaml}"},
		"all of /run":       {socket: "/run/cpvip.sock"},
		"all of /var/lib":   {state: "/var/lib"},
		"all of /etc":       {socket: "/etc/cpvip.sock"},
	} {
		options := defaultOptions
		options.SocketPath, options.StateDir = cmp.Or(c.socket, options.SocketPath), cmp.Or(c.state, options.StateDir)
		if _, _, err := render(t, defaultPath, withVIP+c.text, options); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%+v: got %v, want %q", c, err, phrase)
		}
	}
}

func TestImageMustBeExact(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, exact := range map[string]bool{
		"cpvip:" + status.Version: true, "registry.example.com:5000/a/cpvip:v1": true, "cpvip" + digest: true, "cpvip:latest" + digest: true,
		"": false, "cpvip": false, "cpvip:latest": false, "registry.example.com:5000/cpvip": false, "cpvip:1\nprivileged: true": false,
		"localhost/cpvip@": false, "cpvip" + digest[:20]: false, "cpvip" + strings.ToUpper(digest): false, digest: false,
	} {
		if _, err := checkImage(image); (err == nil) != exact {
			t.Errorf("%q: %v", image, err)
		}
	}
}

func TestPinnedImageComesWithTheStepThatItNeeds(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"localhost/cpvip@" + digest:            "import --local --digests --base-name localhost/cpvip ",
		DefaultImage + "@" + digest:            "import --local --digests --base-name localhost/cpvip ",
		digest:                                 "--image localhost/cpvip@" + digest,
		"registry.example.com/cpvip@" + digest: "",
		DefaultImage:                           "",
	} {
		options := defaultOptions
		options.Image = image
		const config = withVIP + "services: [{port: 6443, check: tcp}]"
		_, notes, err := render(t, defaultPath, config, options)
		lab.Check(t, err)
		if got := strings.Join(notes, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got the notes %q, want %q", image, got, want)
		}
		if got := containerFor(t, defaultPath, config, options).Image; got != image {
			t.Errorf("%s: the pod has %s", image, got)
		}
	}
}

func TestNodeNameStaysText(t *testing.T) {
	options := defaultOptions
	options.NodeName = "$(HOME)\n- --config: #"
	command := containerFor(t, defaultPath, withVIP, options).Command
	if got := command[len(command)-1]; got != "$"+options.NodeName {
		t.Errorf("the name became %q", got)
	}
}
