package compat

import (
	"go/build"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/test/lab"
)

// layout maps each folder with Go code to the folders that its non-test files import.
type layout map[string][]string

func readLayout(t *testing.T) layout {
	t.Helper()
	const root, module = "../../", "github.com/cpvip/cpvip/"
	folders := layout{}
	lab.Check(t, filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || dir == root {
			return err
		}
		if entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		// A folder whose files all need a build tag is an error to ImportDir, and counts too.
		pkg, _ := build.ImportDir(dir, 0)
		if len(pkg.GoFiles)+len(pkg.IgnoredGoFiles)+len(pkg.TestGoFiles)+len(pkg.XTestGoFiles) > 0 {
			var imports []string
			for _, imported := range pkg.Imports {
				if folder, ok := strings.CutPrefix(imported, module); ok {
					imports = append(imports, folder)
				}
			}
			folders[strings.TrimPrefix(dir, root)] = imports
		}
		return nil
	}))
	return folders
}

func within(folder, parent string) bool { return strings.HasPrefix(folder+"/", parent+"/") }

// importChain returns the imports that lead from a folder to target or into it, or nil.
func (l layout) importChain(from, target string) []string {
	if within(from, target) {
		return []string{from}
	}
	for _, next := range l[from] {
		if chain := l.importChain(next, target); chain != nil {
			return append([]string{from}, chain...)
		}
	}
	return nil
}

func TestNoTwoFoldersShareAName(t *testing.T) {
	named := map[string]string{}
	for _, folder := range slices.Sorted(maps.Keys(readLayout(t))) {
		name := path.Base(folder)
		if other, taken := named[name]; taken && name != "internal" {
			t.Errorf("%s and %s have the same name; rename one", other, folder)
		}
		named[name] = folder
	}
}

func TestCodeThatOnePublicPackageUsesLivesInsideIt(t *testing.T) {
	folders := readLayout(t)
	for shared := range folders {
		if !within(shared, "internal") {
			continue
		}
		var users []string
		for folder, imports := range folders {
			if slices.Contains(imports, shared) {
				top, _, _ := strings.Cut(folder, "/")
				users = append(users, top)
			}
		}
		slices.Sort(users)
		if users = slices.Compact(users); len(users) == 1 && (slices.Contains(standalone, users[0]) || users[0] == "metrics") {
			t.Errorf("only %s uses %s; move it to %s/internal", users[0], shared, users[0])
		}
	}
}

func TestPartsThatMustStayIndependent(t *testing.T) {
	folders := readLayout(t)
	for _, rule := range []struct{ from, target string }{
		{"internal/doctor", "internal/daemon"},
		{"cluster/internal/membership", "cluster/internal/election"},
		{"internal/gossip", "cluster"},
		{"balancer", "internal/direct"},
	} {
		for _, folder := range []string{rule.from, rule.target} {
			if _, exists := folders[folder]; !exists {
				t.Errorf("%s has moved; update this test", folder)
			}
		}
		if chain := folders.importChain(rule.from, rule.target); chain != nil {
			t.Errorf("%s must not depend on %s: %s", rule.from, rule.target, strings.Join(chain, " imports "))
		}
	}
}
