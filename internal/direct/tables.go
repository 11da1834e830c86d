package direct

import (
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
)

const (
	ownNode = 0xff
	// unitStep is the step of a choice with weight one.
	unitStep = 1 << 24
)

// slots gives each key an index that it keeps for as long as it is wanted. A free slot has the zero key.
type slots[K comparable] []K

// keep returns the keys that have a slot.
func (s *slots[K]) keep(keys []K, limit int) (kept []K) {
	var free K
	for i, key := range *s {
		if !slices.Contains(keys, key) {
			(*s)[i] = free
		}
	}
	for _, key := range keys {
		switch i := slices.Index(*s, free); {
		case slices.Contains(*s, key):
		case i >= 0:
			(*s)[i] = key
		case len(*s) < limit:
			*s = append(*s, key)
		default:
			continue
		}
		kept = append(kept, key)
	}
	return kept
}

// mirror is what a BPF map holds, so that only changes are written.
type mirror[K, V comparable] map[K]V

func (have *mirror[K, V]) set(m *ebpf.Map, want map[K]V) (err error) {
	for key, value := range want {
		if old, exists := (*have)[key]; !exists || old != value {
			err = errors.Join(err, m.Put(&key, &value))
		}
	}
	for key := range *have {
		if _, wanted := want[key]; wanted {
			continue
		}
		if m.Type() == ebpf.Array {
			err = errors.Join(err, m.Put(&key, new(V)))
		} else if failed := m.Delete(&key); !errors.Is(failed, ebpf.ErrKeyNotExist) {
			err = errors.Join(err, failed)
		}
	}
	if err == nil {
		*have = want
	}
	return err
}

// tables turns a State into the contents of the maps.
type tables struct {
	endpointSlots slots[netip.AddrPort]
	serviceSlots  slots[string]
	vipSlots      slots[netip.Addr]
	nodeSlots     slots[netip.Addr]
	choiceSlots   [MaxEndpoints]slots[netip.AddrPort]
	// byID has the endpoints, by their slots.
	byID map[uint16]Endpoint

	endpoints   mirror[uint32, bpfEndpoint]
	directories mirror[uint32, bpfDirectory]
	macs        mirror[uint32, bpfMac]
	nodes       mirror[bpfMac, uint32]
	members     mirror[bpfAddress, uint8]
	services    mirror[uint32, bpfService]
	choices     mirror[uint32, bpfChoice]
}

// write returns a bit for each node that may have flows. Whatever a map refers to is written before it.
func (t *tables) write(m *bpfMaps, s State) (candidates uint64, err error) {
	var addresses []netip.AddrPort
	var services []string
	for _, e := range s.Endpoints {
		addresses, services = append(addresses, e.Address), append(services, e.Service)
	}
	t.endpointSlots.keep(addresses, MaxEndpoints)
	t.serviceSlots.keep(services, MaxEndpoints)
	t.vipSlots.keep(s.vips(), maxVIPs)
	candidates, err = t.writeNodes(m, s)
	return candidates, errors.Join(err, t.writeServices(m, s), t.writeEndpoints(m, s))
}

func (t *tables) writeNodes(m *bpfMaps, s State) (candidates uint64, err error) {
	var addresses []netip.Addr
	for _, node := range s.Nodes {
		addresses = append(addresses, node.Address)
	}
	t.nodeSlots.keep(addresses, MaxNodes)
	macs, nodes, members := map[uint32]bpfMac{}, map[bpfMac]uint32{}, map[bpfAddress]uint8{}
	for _, node := range s.Nodes {
		slot := slices.Index(t.nodeSlots, node.Address)
		for i, vip := range t.vipSlots {
			if mac, known := node.MACs[vip]; known && slot >= 0 {
				macs[uint32(slot*maxVIPs+i)], nodes[macOf(mac)] = macOf(mac), uint32(slot)
				candidates |= uint64(bit(node.HasFlows)) << slot
			}
		}
	}
	for _, member := range s.Members[:min(len(s.Members), int(m.Members.MaxEntries()))] {
		members[addressOf(member)] = 1
	}
	return candidates, errors.Join(t.macs.set(m.Macs, macs), t.nodes.set(m.Nodes, nodes), t.members.set(m.Members, members))
}

func (t *tables) writeServices(m *bpfMaps, s State) error {
	services, choices := map[uint32]bpfService{}, map[uint32]bpfChoice{}
	for i, name := range t.serviceSlots {
		service, slots := s.Services[name], &t.choiceSlots[i]
		var backends []netip.AddrPort
		for _, choice := range service.Choices {
			backends = append(backends, choice.Backend)
		}
		if len(slots.keep(backends, MaxChoices)) < len(backends) {
			continue
		}
		services[uint32(i)] = bpfService{Choices: uint8(len(*slots)), Policy: uint8(service.Policy)}
		for _, choice := range service.Choices {
			choices[uint32(i*MaxChoices+slices.Index(*slots, choice.Backend))] = t.choiceOf(choice)
		}
	}
	return errors.Join(t.choices.set(m.Choices, choices), t.services.set(m.Services, services))
}

func (t *tables) choiceOf(c Choice) bpfChoice {
	choice := bpfChoice{Hash: c.Hash, Step: uint32(unitStep / c.Weight), Base: c.Base, Node: ownNode}
	if c.Node.IsValid() {
		slot := slices.Index(t.nodeSlots, c.Node)
		if slot < 0 {
			return choice
		}
		choice.Node = uint8(slot)
	}
	for i, vip := range t.vipSlots {
		choice.Direct |= uint16(bit(slices.Contains(c.Direct, vip))) << i
	}
	return choice
}

func (t *tables) writeEndpoints(m *bpfMaps, s State) error {
	endpoints, byID := map[uint32]bpfEndpoint{}, map[uint16]Endpoint{}
	directory := bpfDirectory{Count: uint32(len(t.endpointSlots))}
	for _, e := range s.Endpoints {
		id := slices.Index(t.endpointSlots, e.Address)
		if id < 0 {
			continue
		}
		byID[uint16(id)], directory.Addresses[id] = e, socketOf(e.Address)
		endpoints[uint32(id)] = bpfEndpoint{
			Backend: socketOf(e.Server), Interface: uint32(e.Interface), Mac: macOf(e.MAC), Accepts: bit(e.Accepts),
			Id: uint8(id), Service: uint8(slices.Index(t.serviceSlots, e.Service)), Vip: uint8(slices.Index(t.vipSlots, e.Address.Addr())),
		}
	}
	t.byID = byID
	return errors.Join(t.endpoints.set(m.Endpoints, endpoints), t.directories.set(m.Directories, map[uint32]bpfDirectory{0: directory}))
}

// keyOf returns false for a destination that is no endpoint.
func (t *tables) keyOf(c Connection) (bpfFlowKey, bool) {
	id := slices.Index(t.endpointSlots, c.Destination)
	client := socketOf(c.Client)
	return bpfFlowKey{Client: client.Address, Port: client.Port, Endpoint: uint16(id)}, id >= 0 && c.Destination.IsValid()
}

func (t *tables) connectionOf(key bpfFlowKey) Connection {
	return Connection{Client: netip.AddrPortFrom(key.Client.addr(), swapPort(key.Port)), Destination: t.byID[key.Endpoint].Address}
}

// view is a copy that can be read without the lock.
func (t *tables) view() *tables {
	return &tables{endpointSlots: slices.Clone(t.endpointSlots), byID: maps.Clone(t.byID)}
}

func addressOf(address netip.Addr) (a bpfAddress) {
	raw := address.As16()
	_, _ = binary.Decode(raw[:], binary.NativeEndian, &a.Words) // the sizes match
	return a
}

func (a bpfAddress) addr() netip.Addr {
	var raw [16]byte
	_, _ = binary.Encode(raw[:], binary.NativeEndian, a.Words[:]) // the sizes match
	return netip.AddrFrom16(raw).Unmap()
}

func socketOf(end netip.AddrPort) bpfSocket {
	return bpfSocket{Address: addressOf(end.Addr()), Port: swapPort(end.Port())}
}

// swapPort converts to or from network byte order.
func swapPort(port uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(make([]byte, 0, 2), port))
}

func macOf(address net.HardwareAddr) (mac bpfMac) {
	copy(mac.Bytes[:], address)
	return mac
}
