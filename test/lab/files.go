package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Each host has its own copy of these folders. It starts with links to what the
// machine has in the inherited ones, so that programs still find their settings.
var (
	inheritedFolders = []string{"/etc", "/var/lib"}
	ownFolders       = append([]string{"/run"}, inheritedFolders...)
	// neverInherited keeps a real cluster's files out of the lab.
	neverInherited = []string{"cpvip", "hosts", "resolv.conf", "keepalived", "kubelet", "kubernetes", "rancher"}
)

// machineFiles is where the inherited folders can be read once they are covered.
const machineFiles = scratch + "/machine"

func exposeMachineFiles() error {
	for _, folder := range inheritedFolders {
		target := machineFiles + folder
		if err := os.MkdirAll(target, 0o755); err != nil {
			return err
		}
		if err := mount(folder, target, "", unix.MS_BIND|unix.MS_REC); err != nil {
			return err
		}
		err := unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err != nil && !errors.Is(err, unix.ENOSYS) { // It came with Linux 5.12.
			return err
		}
	}
	return nil
}

// populate makes a host's own folders under root.
func populate(root, hostname string) error {
	for _, folder := range ownFolders {
		if err := makeSharedFolder(root + folder); err != nil {
			return err
		}
	}
	for _, folder := range inheritedFolders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if slices.Contains(neverInherited, entry.Name()) {
				continue
			}
			path := filepath.Join(folder, entry.Name())
			target, err := os.Readlink(path)
			if err != nil {
				target = machineFiles + path
			}
			if err := os.Symlink(target, root+path); err != nil {
				return err
			}
		}
	}
	return errors.Join(
		os.WriteFile(root+"/etc/hosts", []byte("127.0.0.1 localhost "+hostname+"\n::1 localhost\n"), 0o644),
		os.WriteFile(root+"/etc/resolv.conf", []byte("nameserver 127.0.0.1\n"), 0o644),
	)
}

// makeSharedFolder makes a folder that an [Unprivileged] process can write to.
func makeSharedFolder(path string) error {
	return errors.Join(os.MkdirAll(path, 0o755), os.Chmod(path, 0o777))
}

// Path returns where the test finds the file that the host's processes know as
// path, which must be under /etc, /run or /var/lib. Those processes can use
// either name. The file's folder is made, and the machine's own copy is hidden.
func (h *Host) Path(path string) string {
	h.t.Helper()
	root, err := h.files()
	must(h.t, err, "make the folders of "+h.Name)
	for _, folder := range ownFolders {
		rest, found := strings.CutPrefix(filepath.Clean(path), folder+"/")
		if !found {
			continue
		}
		first, _, _ := strings.Cut(rest, "/")
		inherited := filepath.Join(root, folder, first)
		if info, err := os.Lstat(inherited); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			must(h.t, os.Remove(inherited), "hide "+path)
		}
		own := filepath.Join(root, folder, rest)
		if _, err := os.Stat(filepath.Dir(own)); err != nil {
			must(h.t, makeSharedFolder(filepath.Dir(own)), "make the folder of "+path)
		}
		return own
	}
	h.t.Fatalf("lab: %s is not under one of a host's own folders, %v", path, ownFolders)
	return ""
}

// WriteFile replaces one of the host's own files in one step; see [Host.Path],
// whose result it returns. Running processes see the change.
func (h *Host) WriteFile(path, content string) string {
	h.t.Helper()
	own := h.Path(path)
	must(h.t, os.WriteFile(own+".new", []byte(content), 0o644), "write "+path)
	must(h.t, os.Rename(own+".new", own), "write "+path)
	return own
}

// assume gives the calling thread, for good, the host's network, name and files.
func (h *Host) assume() error {
	root, err := h.files()
	if err != nil {
		return err
	}
	if err := h.ns.join(); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWUTS); err != nil {
		return err
	}
	for _, folder := range ownFolders {
		if err := mount(root+folder, folder, "", unix.MS_BIND); err != nil {
			return err
		}
	}
	// /sys/class/net shows the network of whoever mounted it. A user namespace
	// may not mount it where parts are masked, and few programs look.
	if err := mount("sysfs", "/sys", "sysfs", unix.MS_RDONLY); err != nil && !Rootless() {
		return err
	}
	return unix.Sethostname([]byte(h.Name))
}

// TempDir returns a new folder that every host, and every user, can write to.
func TempDir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab")
	must(t, err, "make a folder")
	t.Cleanup(func() { must(t, os.RemoveAll(dir), "remove a folder") })
	must(t, os.Chmod(dir, 0o777), "open a folder to all")
	return dir
}
