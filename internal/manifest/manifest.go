// Package manifest generates the static pod for a config.
package manifest

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/statedir"
)

// nodeCriticalPriority is the value of system-node-critical. The kubelet needs
// the number, because no apiserver fills it in for a static pod.
const nodeCriticalPriority = 2000001000

const header = "# Written by 'cpvip manifest'. Run that again when the config's steering, ports or files change.\n"

// Options are the pod's settings that are not in the config.
type Options struct {
	Image      string
	SocketPath string
	// StateDir is empty for the default.
	StateDir string
	// NodeName is empty for the host name, so that every node can use one manifest.
	NodeName string
}

// Render returns the pod as YAML, and notes on what might keep it from working.
func Render(cfg *config.Config, opts Options) (manifest []byte, notes []string, err error) {
	if notes, err = checkImage(opts.Image); err != nil {
		return nil, nil, err
	}
	if err := checkPorts(cfg); err != nil {
		return nil, nil, err
	}
	if len(cfg.Notify) > 0 {
		notes = append(notes, "notify runs inside the container, and cpvip's image has no shell and no other program: "+
			"give --image one that has "+cfg.Notify[0]+", or use the systemd unit")
	}
	configPath, err := filepath.Abs(cfg.Path)
	if err != nil {
		return nil, nil, err
	}
	socketPath, err := filepath.Abs(opts.SocketPath)
	if err != nil {
		return nil, nil, err
	}
	stateDir, err := filepath.Abs(cmp.Or(opts.StateDir, statedir.Default))
	if err != nil {
		return nil, nil, err
	}
	web, err := cfg.HTTP.ReadTLS()
	if err != nil {
		return nil, nil, fmt.Errorf("the pod must mount the files that http.webConfigFile names, so put a valid one at %s first: %w", cfg.HTTP.WebConfigFile, err)
	}
	shared, err := planMounts(configPath, socketPath, stateDir, append(cfg.Files(), web.Files()...))
	if err != nil {
		return nil, nil, err
	}

	command := []string{"cpvip", "run", "--config", escapeArg(configPath), "--socket", escapeArg(socketPath), "--state-dir", escapeArg(stateDir)}
	if opts.NodeName != "" {
		command = append(command, "--node-name", escapeArg(opts.NodeName))
	}
	startup, liveness := probes(socketPath)
	manifest, err = encode(newPod(container{
		Name:            "cpvip",
		Image:           opts.Image,
		ImagePullPolicy: "IfNotPresent",
		Command:         command,
		Env:             []variable{{config.StaticPodVariable, "true"}},
		// The CPU request is the pod's share of a busy node, and equals the apiserver's.
		// There are no limits, because a throttled daemon misses its heartbeats.
		Resources:       resources{Requests: map[string]string{"cpu": "250m", "memory": "64Mi"}},
		SecurityContext: securityContextFor(cfg),
		StartupProbe:    startup,
		LivenessProbe:   liveness,
		VolumeMounts:    shared.mounts,
	}, shared.volumes))
	return manifest, append(notes, shared.notes...), err
}

func newPod(daemon container, volumes []volume) pod {
	return pod{
		APIVersion: "v1",
		Kind:       "Pod",
		Metadata: metadata{
			Name:      "cpvip",
			Namespace: "kube-system",
			Labels:    map[string]string{"app.kubernetes.io/name": "cpvip", "component": "cpvip", "tier": "control-plane"},
		},
		Spec: podSpec{
			HostNetwork: true,
			// Use the host's resolver. The cluster's DNS depends on the API behind cpvip.
			DNSPolicy:                     "Default",
			PriorityClassName:             "system-node-critical",
			Priority:                      nodeCriticalPriority,
			TerminationGracePeriodSeconds: 10,
			Containers:                    []container{daemon},
			Volumes:                       volumes,
		},
	}
}

func encode(p pod) ([]byte, error) {
	out := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(p); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// escapeArg keeps the kubelet from expanding $(NAME) in an argument.
func escapeArg(argument string) string { return strings.ReplaceAll(argument, "$", "$$") }

// probes ask only whether the daemon responds. They use the control socket,
// because the daemon also runs when another program has its HTTP port.
// There is no readiness probe: the pod must be up before any apiserver is.
func probes(socketPath string) (startup, liveness probe) {
	liveness = probe{
		Exec:          execAction{Command: []string{"cpvip", "probe", "--socket", escapeArg(socketPath)}},
		PeriodSeconds: 10, TimeoutSeconds: 10, FailureThreshold: 3,
	}
	// Five minutes, for a node that is starting everything at once.
	startup = liveness
	startup.PeriodSeconds, startup.FailureThreshold = 5, 60
	return startup, liveness
}
