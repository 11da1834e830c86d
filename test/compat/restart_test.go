package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/test/lab"
)

// savedTypes are what `cpvip restart` passes from one release to the next, by the file that defines them.
var savedTypes = map[string]string{
	"balancer/internal/pool/pool.go":       "Member",
	"balancer/internal/pool/saved.go":      "Saved SavedBackend",
	"balancer/saved.go":                    "saved savedService savedListener savedConn savedSide",
	"cluster/internal/election/saved.go":   "Saved SavedPath",
	"cluster/internal/membership/saved.go": "Saved SavedMember",
	"cluster/suspend.go":                   "saved",
	"internal/backends/build.go":           "Member",
	"internal/backends/list.go":            "Target",
	"internal/bfd/machine.go":              "Saved",
	"internal/bgp/connection.go":           "Terms",
	"internal/bgp/routers.go":              "Router",
	"internal/bgp/saved.go":                "SavedSession",
	"internal/bgp/speaker.go":              "Saved Route",
	"internal/daemon/failover/saved.go":    "Saved",
	"internal/daemon/forwarding/proofs.go": "path",
	"internal/daemon/forwarding/report.go": "Request Report Endpoint Counts Eviction",
	"internal/daemon/forwarding/saved.go":  "Saved",
	"internal/direct/flows.go":             "Connection Flow",
	"internal/daemon/handoff.go":           "handoff restart",
	"internal/daemon/services/saved.go":    "Saved SavedCheck",
	"internal/daemon/connectionlog.go":     "closedConnection",
	"internal/events/record.go":            "Record Topic",
	"internal/follow/client.go":            "Answer",
	"internal/follow/follower.go":          "Memory",
	"internal/follow/listing.go":           "Backend",
	"internal/notify/runner.go":            "State",
	"internal/traffic/history.go":          "Series Point",
	"internal/gossip/clients.go":           "Clients",
	"internal/gossip/message.go":           "Meta Drain",
}

// The next release finds each field by its name, and would take one that is renamed for zero.
func TestRestartState(t *testing.T) {
	var fields []string
	for path, names := range savedTypes {
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+path, nil, parser.SkipObjectResolution)
		lab.Check(t, err)
		structs := map[string]*ast.StructType{}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				structs[spec.Name.Name], _ = spec.Type.(*ast.StructType)
			}
		}
		for name := range strings.FieldsSeq(names) {
			if structs[name] == nil {
				t.Fatalf("%s no longer has the struct %s", path, name)
			}
			for _, field := range structs[name].Fields.List {
				for _, fieldName := range field.Names {
					fields = append(fields, file.Name.Name+"."+name+"."+fieldName.Name+" "+types.ExprString(field.Type))
				}
			}
		}
	}
	matchGolden(t, "restart-state.txt", fields)
}
