package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Hash is the same for files that mean the same, in any folder and in any
// release. It leaves out the secrets and their file: the hash is public, and
// they differ between nodes during a rotation.
func (c *Config) Hash() string { return c.hash(false) }

// SharedHash is Hash with the default in place of each key that may differ
// between nodes, such as interface and log.level.
func (c *Config) SharedHash() string { return c.hash(true) }

// Hashes are what a node tells the others of its config. Shared is empty for a
// node whose release has no SharedHash.
type Hashes struct{ Full, Shared string }

// Hashes returns Hash and SharedHash.
func (c *Config) Hashes() Hashes { return Hashes{Full: c.Hash(), Shared: c.SharedHash()} }

// Differ reports whether two nodes disagree on a key that should be the same
// on both. Without both shared hashes, any key counts.
func (h Hashes) Differ(other Hashes) bool {
	if h.Shared != "" && other.Shared != "" {
		return h.Shared != other.Shared
	}
	return h.Full != other.Full
}

// firstKeys are the keys of the first release, which hashed them even at their
// defaults. Never add to this list: a later key is hashed only when it is not
// at its default, so that an upgrade does not change a file's hash.
var firstKeys = strings.Fields(`
	version vip interface peers secret secretFile failoverTime conflictCheck steering gossipPort
	http http.listen http.webConfigFile log log.level log.format services
	services[].name services[].port services[].address services[].backends services[].backendPort services[].balance
	services[].proxyProtocol services[].rebalance services[].idleTimeout services[].maxConnections services[].check
	services[].backends[].address services[].backends[].weight services[].backends[].backup
	services[].check.type services[].check.path services[].check.port services[].check.caFile
	services[].check.serverName services[].check.certFile services[].check.keyFile services[].check.tokenFile
	services[].check.interval services[].check.timeout services[].check.rise services[].check.fall`)

// defaultDocument has one service with one backend, and sets nothing else.
var defaultDocument = sync.OnceValue(func() document {
	c, err := Parse("", []byte("services: [{port: 1, backends: [a]}]"))
	if err != nil {
		panic(err)
	}
	return c.document()
})

// defaultEntry is for a list of sections that is empty by default.
func defaultEntry(t reflect.Type) document {
	entry := reflect.New(t).Elem()
	value{reader: &reader{}}.decodeSection(entry)
	return documentOf(entry)
}

func (c *Config) hash(shared bool) string {
	normal := *c
	normal.Services = slices.SortedFunc(slices.Values(c.Services), func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	if normal.ConflictCheck == ConflictAuto {
		normal.ConflictCheck = ConflictNeighbor // This was the first release's default.
	}
	data, _ := json.Marshal(c.hashed(normal.document(), defaultDocument(), shared)) // No value's type can fail.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:4])
}

// hashed returns the part of d that goes into a hash.
func (c *Config) hashed(d, defaults document, shared bool) (kept document) {
	for i, s := range d {
		if shared && s.has(perNode) {
			s = defaults[i]
		}
		if s.has(unhashed) || !slices.Contains(firstKeys, s.path) && reflect.DeepEqual(s.value, defaults[i].value) {
			continue
		}
		switch value := s.value.(type) {
		case document:
			sectionDefaults, _ := defaults[i].value.(document)
			s.value = c.hashed(value, sectionDefaults, shared)
		case []document:
			itemDefaults, _ := defaults[i].value.([]document)
			if len(itemDefaults) == 0 && len(value) > 0 {
				itemDefaults = []document{defaultEntry(s.field.Type.Elem())}
			}
			items := make([]document, len(value))
			for n, item := range value {
				items[n] = c.hashed(item, itemDefaults[0], shared)
			}
			s.value = items
		case string:
			if s.tag("as") == "file" {
				s.value = cmp.Or(c.asWritten[value], value)
			}
		case []string:
			// The hash is public, and would let a short password be guessed. So it has only the program.
			if s.has(private) {
				s.value = cmp.Or(c.asWritten[value[0]], value[0])
			}
		}
		kept = append(kept, s)
	}
	return kept
}
