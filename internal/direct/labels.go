package direct

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/netif"
)

// label says which programs a daemon has attached to an interface, so that the next process can find them. The kernel
// tells whose a program is only with CAP_SYS_ADMIN. So this is kept as an alternative name of the interface, which lasts
// exactly as long as the programs do. A file might be removed or read-only, and an nftables table flushed.
type label struct {
	port     uint16
	index    int
	programs [len(directions)]ebpf.ProgramID
}

// Each name must be unique on the host, so it has the interface's index.
const labelFormat = "cpvip-%d-%d-bpf-%d-%d"

func (l label) String() string {
	return fmt.Sprintf(labelFormat, l.port, l.index, l.programs[0], l.programs[1])
}

func (l label) link() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: l.index}}
}

func (l label) add() error {
	if err := netlink.LinkAddAltName(l.link(), l.String()); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// remove detaches the programs first.
func (l label) remove() error {
	if err := detach(l.index, l.programs); err != nil {
		return err
	}
	if err := netlink.LinkDelAltName(l.link(), l.String()); !errors.Is(err, unix.ENODEV) && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func removeAll(labels []label) (err error) {
	for _, l := range labels {
		err = errors.Join(err, l.remove())
	}
	return err
}

// findLabels returns those of the daemons with a private port.
func findLabels(port uint16) (found []label, err error) {
	links, err := netif.Links()
	for _, link := range links {
		for _, name := range link.Attrs().AltNames {
			var l label
			_, err := fmt.Sscanf(name, labelFormat, &l.port, &l.index, &l.programs[0], &l.programs[1])
			if err == nil && l.port == port && l.index == link.Attrs().Index {
				found = append(found, l)
			}
		}
	}
	return found, err
}
