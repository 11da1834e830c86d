package config

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/text"
	"github.com/cpvip/cpvip/internal/yamldoc"
)

const referencePath = "../../docs/configuration.md"

// leafKeys returns every key that takes a value, as the docs write it.
func leafKeys() []string {
	var keys []string
	for _, s := range sections {
		for _, k := range s.keys {
			if _, nested := sectionOf(k.field.Type); !nested {
				keys = append(keys, k.path)
			}
		}
	}
	return slices.Sorted(slices.Values(keys))
}

// keyAt returns the key with a path, or the zero key.
func keyAt(path string) key {
	for _, s := range sections {
		for _, k := range s.keys {
			if k.path == path {
				return k
			}
		}
	}
	return key{}
}

func encode(t *testing.T, c *Config) []byte {
	t.Helper()
	data, err := json.Marshal(c.document())
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// flatten returns a config's JSON values under the keys of leafKeys. In a
// list of objects the first that has a key gives its value.
func flatten(t *testing.T, c *Config) map[string]string {
	t.Helper()
	var tree any
	if err := json.Unmarshal(encode(t, c), &tree); err != nil {
		t.Fatal(err)
	}
	values := map[string]string{}
	var walk func(key string, node any)
	walk = func(key string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for name, child := range node {
				walk(strings.TrimPrefix(key+"."+name, "."), child)
			}
		case []any:
			for _, child := range slices.Backward(node) {
				walk(key+"[]", child)
			}
		}
		values[key] = fmt.Sprint(node)
	}
	walk("", tree)
	return values
}

func TestTheReferenceMatchesTheCode(t *testing.T) {
	reference := mustRead(t, referencePath)
	prefixes := map[string]string{"Top level": "", "Services": "services[].", "Backends": "services[].backends[].", "Checks": "services[].check.", "Routers": "bgp.routers[]."}
	defaults := flatten(t, mustParse(t, threeLines+"services: [{port: 6443, backends: [a]}]"))
	for key, value := range flatten(t, mustParse(t, threeLines+oneRouter)) {
		if strings.HasPrefix(key, "bgp.routers[]") {
			defaults[key] = value
		}
	}
	row := regexp.MustCompile("(?m)^\\| `([a-zA-Z.]+)` \\| (.*) \\| (.*) \\|$")
	literal := regexp.MustCompile("^`([^`]*)`$")

	documented := map[string]bool{}
	for _, part := range strings.Split(reference, "\n## ") {
		heading, body, _ := strings.Cut(part, "\n")
		prefix, isTable := prefixes[heading]
		if !isTable {
			continue
		}
		for _, cells := range row.FindAllStringSubmatch(body, -1) {
			key := prefix + cells[1]
			documented[key] = true
			if stated := literal.FindStringSubmatch(cells[3]); stated != nil && stated[1] != defaults[key] {
				t.Errorf("%s: the docs give the default %s, the code %s", key, stated[1], defaults[key])
			}
			for mark, o := range map[string]option{"**Restart.**": needsRestart, "**Per node.**": perNode} {
				if strings.Contains(cells[2], mark) != keyAt(key).has(o) {
					t.Errorf("%s: its row must have %s if, and only if, its tag has %s", key, mark, o)
				}
			}
			if want := "`" + strings.ReplaceAll(strings.Trim(fmt.Sprint(health.Types()), "[]"), " ", "`, `") + "` or `none`"; key == "services[].check.type" && cells[2] != want {
				t.Errorf("%s: the docs list %s, and the code has %s", key, cells[2], want)
			}
		}
	}
	for _, key := range leafKeys() {
		if !documented[key] {
			t.Errorf("%s lacks a row for %s", referencePath, key)
		}
		delete(documented, key)
	}
	for key := range documented {
		t.Errorf("%s has a row for %s, which is not a key", referencePath, key)
	}

	for what, limit := range map[string]any{
		"Size of a file": fmt.Sprint(text.MaxFileSize>>20, " MiB"), "VIPs": MaxVIPs, "Peers": MaxPeers, "Secrets": maxSecrets,
		"Routers": MaxRouters, "Communities": maxCommunities, "Services": MaxServices, "Backends of a service": MaxBackends, "Addresses of a service": maxServiceAddresses,
		"Addresses in `http.listen`": maxListens, "Levels of YAML nesting": yamldoc.MaxDepth,
		"IPv4 VIPs, because of [the ARP budget](network-internals.md#the-arp-budget)": MaxIPv4VIPs,
		"Size with YAML aliases expanded":                                             fmt.Sprint(yamldoc.MaxExpanded>>20, " MiB"),
	} {
		if want := fmt.Sprintf("| %s | %v |", what, limit); !strings.Contains(reference, want) {
			t.Errorf("the docs lack the row %s", want)
		}
	}
}

func TestTheReferencesExamplesAreValid(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(mustRead(t, referencePath), -1)
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		mustParse(t, example[1])
	}
}
