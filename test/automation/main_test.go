//go:build programs || soak

// Package automation runs the Ansible role, the cloud-init file and the Cluster
// API snippet from deploy on lab hosts, with the packages from `make dist`.
package automation

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	packageName = "cpvip_" + status.Version + "_linux_" + runtime.GOARCH
	// clusterAPI is fetched only for its CRD, so no go.mod names it.
	clusterAPI = "sigs.k8s.io/cluster-api@v1.14.2"
)

func TestMain(m *testing.M) {
	if !lab.Inside() {
		// The lab has no network, so fetch the modules first.
		fetch := exec.Command("sh", "-c", "go list -deps ./deploy/man && go -C tools list -deps ./pack ./image && go -C / mod download "+clusterAPI)
		fetch.Dir, fetch.Stderr = "../..", os.Stderr
		if err := fetch.Run(); err != nil {
			fmt.Fprintln(os.Stderr, "cannot fetch the modules:", err)
			os.Exit(1)
		}
	}
	rig.Main(m)
}

var buildRelease = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("make", "-C", "../..", "dist", "ARCHES="+runtime.GOARCH, "DIST="+filepath.Join(os.TempDir(), "dist")).CombinedOutput()
})

// packageFile returns the path of the release's deb, rpm or tar.gz.
func packageFile(t *testing.T, format string) string {
	t.Helper()
	if output, err := buildRelease(); err != nil {
		t.Fatalf("make dist: %v\n%s", err, output)
	}
	return filepath.Join(os.TempDir(), "dist", packageName+"."+format)
}

// publish serves a file from the cluster's client, and returns its URL and its checksum.
func publish(t *testing.T, c *rig.Cluster, path string) (url, checksum string) {
	t.Helper()
	listener := c.Client.Listen("tcp", c.Client.IP.String()+":0")
	go func() { _ = http.Serve(listener, http.FileServer(http.Dir(filepath.Dir(path)))) }() // It ends with the listener.
	return "http://" + listener.Addr().String() + "/" + filepath.Base(path), fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, path))))
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	lab.Check(t, err)
	return string(content)
}
