package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/test/lab"
)

const module = "github.com/cpvip/cpvip/"

// standalone are the packages that a program can embed one at a time.
var standalone = []string{"balancer", "cluster", "health", "vip"}

// listed is what go list says of a package.
type listed struct {
	ImportPath, Export string
	Deps               []string
}

func list(t *testing.T, name string) listed {
	t.Helper()
	args := []string{"list", "-export", "-json=ImportPath,Export,Deps"}
	// With this test's own flag, what go test has compiled is not compiled again.
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", append(args, module+name)...)
	cmd.Stdout, cmd.Stderr = &out, t.Output()
	lab.Check(t, cmd.Run())
	var pkg listed
	lab.Check(t, json.Unmarshal(out.Bytes(), &pkg))
	return pkg
}

func TestStandalonePackagesImportNeitherEachOtherNorTheConfigNorPrometheus(t *testing.T) {
	for _, name := range standalone {
		forbidden := []string{module + "internal/config", module + "metrics", "github.com/prometheus"}
		for _, other := range standalone {
			if other != name {
				forbidden = append(forbidden, module+other, module+"internal/"+other)
			}
		}
		for _, dependency := range list(t, name).Deps {
			if slices.ContainsFunc(forbidden, func(root string) bool { return strings.HasPrefix(dependency+"/", root+"/") }) {
				t.Errorf("%s depends on %s", name, dependency)
			}
		}
	}
}

func TestExportedNames(t *testing.T) {
	for _, name := range append(slices.Clone(standalone), "metrics") {
		compiled := list(t, name)
		open := func(string) (io.ReadCloser, error) { return os.Open(compiled.Export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(compiled.ImportPath)
		lab.Check(t, err)
		lines := surface(pkg)
		for _, line := range lines {
			if strings.Contains(line, "/internal/") {
				t.Errorf("package %s exposes a type that no other module can name: %s", name, line)
			}
		}
		matchGolden(t, "package-"+name+".txt", lines)
	}
}

// surface has a line for each exported name, field and method.
func surface(pkg *types.Package) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	show := func(t types.Type) string { return types.TypeString(withoutNames(t), types.RelativeTo(pkg)) }
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add("%s const %s = %s", name, show(object.Type()), object.Val().ExactString())
		case *types.Var:
			add("%s var %s", name, show(object.Type()))
		case *types.Func:
			add("%s %s", name, show(object.Type()))
		case *types.TypeName:
			if object.IsAlias() {
				add("%s type = %s", name, show(types.Unalias(object.Type())))
				continue
			}
			receiver := types.Type(types.NewPointer(object.Type()))
			switch underlying := object.Type().Underlying().(type) {
			case *types.Struct:
				add("%s type struct", name)
				for field := range underlying.Fields() {
					if field.Exported() {
						add("%s.%s field %s", name, field.Name(), show(field.Type()))
					}
				}
			case *types.Interface:
				// Here an added method is a break too, for whoever implements it.
				add("%s type interface of %d methods", name, underlying.NumMethods())
				receiver = object.Type()
			default:
				add("%s type %s", name, show(underlying))
			}
			for method := range types.NewMethodSet(receiver).Methods() {
				if method.Obj().Exported() {
					add("%s.%s method %s", name, method.Obj().Name(), show(method.Type()))
				}
			}
		}
	}
	return lines
}

// withoutNames drops the names of a function's parameters, which callers do not depend on.
func withoutNames(t types.Type) types.Type {
	signature, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	anonymous := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for v := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", withoutNames(v.Type())))
		}
		return types.NewTuple(variables...)
	}
	return types.NewSignatureType(nil, nil, nil, anonymous(signature.Params()), anonymous(signature.Results()), signature.Variadic())
}
