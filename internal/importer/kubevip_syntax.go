package importer

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cpvip/cpvip/internal/yamldoc"
)

// kubeVIPAliases lists, for an environment variable, its flag and its keys in the config file.
var kubeVIPAliases = map[string]string{
	"vip_address": "vip", "vip_interface": "interface", "vip_subnet": "vipSubnet", "vip_cidr": "cidr vipCidr",
	"cp_enable": "controlplane enableControlPlane", "svc_enable": "services enableServices",
	"lb_enable": "enableLoadBalancer", "lb_port": "lbPort loadBalancerPort", "lb_fwdmethod": "lbForwardingMethod",
	"vip_arp": "arp enableARP gratuitousARP", "vip_arprate": "arpBroadcastRate", "vip_ddns": "ddns",
	"bgp_enable": "bgp enableBGP", "vip_routingtable": "table enableRoutingTable", "vip_wireguard": "wireguard enableWireguard",
	"bgp_as": "localAS", "bgp_routerid": "bgpRouterID", "bgp_sourceip": "sourceIP", "bgp_sourceif": "sourceIF", "bgp_multihop": "multihop",
	"bgp_peers": "bgppeers", "bgp_peeraddress": "peerAddress", "bgp_peeras": "peerAS", "bgp_peerpass": "peerPass",
	"bgp_hold_time": "bgpHoldTimer", "bgp_keepalive_interval": "bgpKeepAliveInterval",
	"vip_routingtableid": "tableID routingTableID", "vip_routingtabletype": "tableType routingTableType", "vip_routingprotocol": "routingProtocol",
	"vip_leaderelection": "leaderElection enableLeaderElection", "vip_leasename": "leaseName", "vip_leaseduration": "leaseDuration",
	"vip_renewdeadline": "leaseRenewDuration renewDeadline", "vip_retryperiod": "leaseRetry retryPeriod",
	"vip_startleader": "startAsLeader", "vip_singlenode": "singleNode", "vip_nodename": "nodeName", "vip_loglevel": "log logging",
	"cp_namespace": "namespace", "k8s_config_file": "k8sConfigPath k8sConfigFile", "config_file": "config-file config c",
	"prometheus_server": "prometheusHTTPServer", "health_check_port": "healthCheckPort", "enable_node_labeling": "enableNodeLabeling",
}

// kubeVIPNestedVariables has the variable for each key under the config file's bgpConfig.
var kubeVIPNestedVariables = map[string]string{
	"as": "bgp_as", "routerid": "bgp_routerid", "sourceip": "bgp_sourceip", "sourceif": "bgp_sourceif",
	"holdtime": "bgp_hold_time", "keepaliveinterval": "bgp_keepalive_interval", "peers": "bgp_peers",
}

// kubeVIPVariables is kubeVIPAliases the other way round, in lower case.
var kubeVIPVariables = func() map[string]string {
	variables := map[string]string{}
	for variable, aliases := range kubeVIPAliases {
		for alias := range strings.FieldsSeq(aliases) {
			variables[strings.ToLower(alias)] = variable
		}
	}
	return variables
}()

// useVariableNames gives flags and keys the names of their environment variables.
func useVariableNames(settings *directive) *directive {
	for _, d := range settings.block {
		d.alias, d.words[0] = d.word(0), cmp.Or(kubeVIPVariables[d.lower(0)], d.word(0))
	}
	return settings
}

// addSetting skips an empty value, as kube-vip does.
func addSetting(settings *directive, at place, name, value string) {
	if value = strings.TrimSpace(value); value != "" {
		settings.block = append(settings.block, &directive{at: at, words: []string{name, value}})
	}
}

// scalar returns a node's text, or "" for null.
func scalar(node *yaml.Node) string {
	if yamldoc.IsNull(node) {
		return ""
	}
	return node.Value
}

func isKubeVIPContainer(node *yaml.Node) bool {
	image := path.Base(field(node, "image").Value)
	if strings.Contains(image, "cloud-provider") || image == "." {
		return false
	}
	return strings.Contains(strings.ToLower(image), "kube-vip") || field(node, "name").Value == "kube-vip"
}

// containerSettings returns a container's flags, then its variables, which override them.
func (s *setup) containerSettings(container *yaml.Node, start place) *directive {
	settings := &directive{at: start.plus(container.Line)}
	args := slices.Concat(field(container, "command").Content, field(container, "args").Content)
	isValue := func(arg string) bool { return !strings.HasPrefix(arg, "-") && arg != "manager" && arg != "start" }
	for i, arg := range args {
		word := yamldoc.Resolve(arg).Value
		if !strings.HasPrefix(word, "-") {
			continue
		}
		name, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
		if !joined {
			if value = "true"; i+1 < len(args) && isValue(yamldoc.Resolve(args[i+1]).Value) {
				value = yamldoc.Resolve(args[i+1]).Value
			}
		}
		addSetting(settings, start.plus(arg.Line), name, value)
	}
	for _, variable := range field(container, "env").Content {
		name, value := field(variable, "name"), scalar(field(variable, "value"))
		if field(variable, "valueFrom").Kind != 0 {
			value = valueFrom
		}
		addSetting(settings, start.plus(name.Line), name.Value, value)
	}
	s.noteSettingsElsewhere(container, start, "envFrom")
	return useVariableNames(settings)
}

// kubeVIPFileKeys are keys that only kube-vip's config file has.
var kubeVIPFileKeys = []string{"localPeer", "remotePeers", "loadBalancers", "gratuitousARP", "startAsLeader", "singleNode", "enableARP", "enableBGP", "enableControlPlane"}

func isKubeVIPFile(node *yaml.Node) bool {
	has := func(key string) bool { return field(node, key).Kind != 0 }
	return (has("vip") || has("address")) && slices.ContainsFunc(kubeVIPFileKeys, has)
}

// fileSettings reads the config file of "kube-vip start" or of --config-file.
func fileSettings(file *yaml.Node, start place) *directive {
	return useVariableNames(&directive{at: start.plus(file.Line), block: directivesOf(file, start)})
}

// listItem is the keyword of the directives that stand for a list's items.
const listItem = "-"

// directivesOf returns a mapping's entries or a list's items. It leaves out
// empty values and zeros, which kube-vip writes for settings that are not set.
func directivesOf(node *yaml.Node, start place) (block []*directive) {
	add := func(line int, key string, value *yaml.Node) {
		d := &directive{at: start.plus(line), words: []string{key, strings.TrimSpace(scalar(value))}, block: directivesOf(value, start)}
		if len(d.block) > 0 || d.word(1) != "" && d.word(1) != "0" {
			block = append(block, d)
		}
	}
	// Merged entries come last, and the mapping's own must override them.
	entries := yamldoc.Entries(node)
	for _, merged := range []bool{true, false} {
		for _, entry := range entries {
			if entry.Merged == merged {
				add(entry.Key.Line, entry.Key.Value, entry.Value)
			}
		}
	}
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			add(item.Line, listItem, yamldoc.Resolve(item))
		}
	}
	return block
}
