// The state that the programs share with the daemon. No other release ever reads it.
#pragma once

#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_ENDPOINTS 64
#define MAX_NODES 64
#define MAX_CHOICES 64
#define MAX_FLOWS 131072
#define SECOND 1000000000ULL

// An IPv4 address is in its IPv4-mapped form.
struct address {
	__u32 words[4];
};

struct mac {
	__u8 bytes[6];
};

struct socket {
	struct address address;
	__be16 port;
	__u16 zero;
};

struct settings {
	// After alive_until the programs do nothing. After forward_until they send no client to another node.
	__u64 alive_until, forward_until;
	// candidates has a bit for each node that may have flows.
	__u64 candidates;
	// epoch changes when this node takes the VIP, since what it remembers is then out of date.
	__u32 epoch;
	// pass is the verdict that gives a packet to this host.
	__s32 pass;
	__u16 private_port, first_check_port, check_mss;
	// settled means that candidates is complete, so a flow that none of them has is really gone.
	__u8 settled;
	__u8 logging, full;
};

// endpoint is a service's port on one VIP.
struct endpoint {
	// backend is where this node's own server is reached.
	struct socket backend;
	__u32 interface;
	struct mac mac;
	__u8 id, service, vip;
	// accepts says whether the own server gets new flows.
	__u8 accepts;
};

// directory has the address of each endpoint. There are few, so a search costs less than a hash.
struct directory {
	__u32 count;
	struct socket addresses[MAX_ENDPOINTS];
};

struct flow_key {
	struct address client;
	__be16 port;
	__u16 endpoint;
};

enum ending { NOT_ENDED, CLIENT_CLOSED, CLIENT_RESET, BACKEND_CLOSED, BACKEND_RESET };

// flow is a connection to this node's own server.
struct flow {
	// heard is when the client last sent anything, and active when data last passed.
	__u64 started, heard, active;
	__u64 sent, received;
	// The next sequence number of each side, and how much of the server's the client has acknowledged.
	__u32 client_next, server_next, server_acked;
	__u8 knows_client, knows_server;
	__u8 client_closed, server_closed;
	// ending is how the first side ended.
	__u8 ending;
	// lagging means that the client reads slowly, so what the server sends now may be old.
	__u8 lagging;
	__u8 forwarded;
};

struct closed {
	struct flow_key key;
	__u64 at;
	struct flow flow;
};

struct totals {
	__u64 opened, closed, sent, received, heard, unlogged, dropped;
};

// route says where the holder sends a flow. It is only a cache: a flow without one is searched for.
struct route {
	// nodes has a bit for each node that may have the flow. With none, it is this host's.
	__u64 nodes;
	__u32 epoch, first_sequence;
	struct mac client;
	__u8 choice;
	// chosen means that choice is set, and counted that the flow is in that choice's load.
	__u8 chosen, counted;
	__u8 opening, ended, searched;
	// own means that the flow went directly to this node's server.
	__u8 own;
	// doubted means that this client has failed to reach that choice before.
	__u8 doubted;
};

#define OWN_NODE 0xff

// choice is a backend that new flows may go to.
struct choice {
	__u64 hash;
	// step is the inverse of its weight, or zero if it gets no flows.
	__u32 step;
	// base plus usage.load is its number of connections.
	__s32 base;
	// direct has a bit for each VIP on which it is reached without the relay.
	__u16 direct;
	__u8 node;
};

struct usage {
	__u64 turn, failures, handshakes;
	__s32 load;
	// The latest client that completed a handshake.
	struct flow_key client;
};

enum policy { LEAST_CONN, ROUND_ROBIN, SOURCE };

struct service {
	__u8 choices, policy;
};

struct client_key {
	struct address client;
	__u32 choice;
};

struct client {
	__u64 failed_at;
	__u32 failures;
};

struct probe {
	struct address self, peer, vip;
	// expected_until is set when its SYN comes back.
	__u64 expected_until;
};

#define MAP(name, kind, key_type, value_type, entries, flags) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__type(key, key_type); \
		__type(value, value_type); \
		__uint(max_entries, entries); \
		__uint(map_flags, flags); \
	} name SEC(".maps")

MAP(settings, ARRAY, __u32, struct settings, 1, 0);
MAP(endpoints, ARRAY, __u32, struct endpoint, MAX_ENDPOINTS, 0);
MAP(directories, ARRAY, __u32, struct directory, 1, 0);

// The other members: the MAC address for each node and VIP, the node for each MAC address, and all their addresses.
MAP(macs, ARRAY, __u32, struct mac, MAX_NODES * 16, 0);
MAP(nodes, HASH, struct mac, __u32, MAX_NODES * 16, BPF_F_NO_PREALLOC);
MAP(members, HASH, struct address, __u8, MAX_NODES * 32, BPF_F_NO_PREALLOC);

// The holder's side.
MAP(services, ARRAY, __u32, struct service, MAX_ENDPOINTS, 0);
MAP(clocks, ARRAY, __u32, __u64, MAX_ENDPOINTS, 0);
MAP(choices, ARRAY, __u32, struct choice, MAX_ENDPOINTS * MAX_CHOICES, 0);
MAP(usages, ARRAY, __u32, struct usage, MAX_ENDPOINTS * MAX_CHOICES, 0);
MAP(routes, LRU_HASH, struct flow_key, struct route, 32768, 0);
MAP(clients, LRU_HASH, struct client_key, struct client, 4096, 0);

// The backend's side. Handshakes have a table of their own, so that a flood of them evicts no flow.
MAP(handshakes, LRU_HASH, struct flow_key, struct flow, 8192, 0);
MAP(flows, HASH, struct flow_key, struct flow, MAX_FLOWS, BPF_F_NO_PREALLOC);
MAP(totals, PERCPU_ARRAY, __u32, struct totals, MAX_ENDPOINTS, 0);

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__type(value, struct closed);
	__uint(max_entries, 16384);
} closed SEC(".maps");

// Probes are found by their port, plus 65536 for IPv6. Each family has one listener.
MAP(probes, LRU_HASH, __u32, struct probe, 1024, 0);
MAP(listeners, SOCKMAP, __u32, __u64, 2, 0);

// Arrays have every index that the programs use, but the verifier wants each lookup checked.
#define AT(map, index) ({ __u32 at = (index); bpf_map_lookup_elem(&map, &at); })

// ZEROED also clears the padding, which the verifier otherwise refuses to copy without CAP_PERFMON.
#define ZEROED(type, name) type name; __builtin_memset(&name, 0, sizeof(name))
