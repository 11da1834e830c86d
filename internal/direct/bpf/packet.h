// Reading and changing headers. It is all done by helpers: without CAP_PERFMON,
// the verifier allows no variable offset into a packet.
#pragma once

#include "maps.h"

#define PASS_ON (-1)
#define DROP 2

#define ETHERNET 14
#define TCP 6
#define ICMP 1
#define ICMPV6 58

#define FIN 0x01
#define SYN 0x02
#define RST 0x04
#define ACK 0x10

// Nodes mark the packets that they exchange by the TTL. Each request is even, and its
// refusal is one less. So a node whose kernel merely routes a packet back has refused it.
enum mark {
	// ACCEPTED never leaves a host. It is what the NAT rule matches.
	ACCEPTED = 0,
	CLAIMED = 11,
	// KNOWN is for the node that has the flow, OFFERED for any that may, and TAKE for a new flow.
	KNOWN = 14,
	OFFERED = 16,
	TAKE = 18,
	PROBE_REPLY_BACK = 24,
	PROBE_REPLY = 26,
	PROBE_BACK = 28,
	PROBE = 30,
};

struct tcp {
	__be16 source, destination;
	__be32 sequence, acknowledgement;
	__u8 offset, flags;
	__be16 window;
};

struct ipv4 {
	__u8 version, service;
	__be16 length, id, fragment;
	__u8 ttl, protocol;
	__u16 checksum;
	__u32 from, to;
};

struct ipv6 {
	__u32 flow;
	__be16 length;
	__u8 protocol, ttl;
	struct address from, to;
};

// packet is a TCP segment, or an ICMP error. An error has the ends of the segment that caused it, swapped.
struct packet {
	struct socket source, destination;
	__u32 sequence, acknowledgement, length, transport;
	__u8 ipv6, ttl, protocol, flags, zero_window, may_fragment;
	// The rest is set only for a packet of an endpoint.
	struct mac sender;
	struct flow_key key;
	__u64 now;
	union {
		struct ipv4 ipv4;
		struct ipv6 ipv6;
		struct tcp tcp;
		struct mac macs[2];
		__u8 bytes[2];
	} buffer;
};

// Each program has a packet for each core. On the stack, without CAP_PERFMON, each of its words would cost a barrier.
enum direction { INGRESS, EGRESS };
MAP(packets, PERCPU_ARRAY, __u32, struct packet, 2, 0);

// read_ip returns the offset of what follows the header, or zero.
static __always_inline __u32 read_ip(struct __sk_buff *skb, __u32 at, struct packet *p, struct address *from, struct address *to) {
	if (p->ipv6) {
		struct ipv6 *ip = &p->buffer.ipv6;
		if (bpf_skb_load_bytes(skb, at, ip, sizeof(*ip)))
			return 0;
		*from = ip->from, *to = ip->to;
		p->protocol = ip->protocol, p->ttl = ip->ttl, p->length = bpf_ntohs(ip->length), p->may_fragment = 0;
		return at + sizeof(*ip);
	}
	struct ipv4 *ip = &p->buffer.ipv4;
	if (bpf_skb_load_bytes(skb, at, ip, sizeof(*ip)) || ip->fragment & bpf_htons(0x3fff))
		return 0;
	__u32 size = (ip->version & 0xf) * 4;
	*from = (struct address){{0, 0, bpf_htonl(0xffff), ip->from}};
	*to = (struct address){{0, 0, bpf_htonl(0xffff), ip->to}};
	p->protocol = ip->protocol, p->ttl = ip->ttl, p->length = ip->length ? bpf_ntohs(ip->length) - size : 0;
	p->may_fragment = !(ip->fragment & bpf_htons(0x4000));
	return at + size;
}

static __always_inline int read_error(struct __sk_buff *skb, struct packet *p) {
	__u8 *type = p->buffer.bytes, ttl = p->ttl, protocol = p->protocol;
	if (bpf_skb_load_bytes(skb, p->transport, type, 1) || (p->ipv6 ? *type < 1 || *type > 3 : *type != 3 && *type != 11))
		return 0;
	struct tcp *tcp = &p->buffer.tcp;
	__u32 at = read_ip(skb, p->transport + 8, p, &p->destination.address, &p->source.address);
	if (!at || p->protocol != TCP || bpf_skb_load_bytes(skb, at, tcp, sizeof(tcp->source) + sizeof(tcp->destination)))
		return 0;
	p->destination.port = tcp->source, p->source.port = tcp->destination;
	p->ttl = ttl, p->protocol = protocol, p->length = p->sequence = p->acknowledgement = p->flags = p->zero_window = 0;
	return 1;
}

// read_packet reports whether it could.
static __always_inline int read_packet(struct __sk_buff *skb, struct packet *p) {
	p->ipv6 = skb->protocol == bpf_htons(0x86dd);
	if ((!p->ipv6 && skb->protocol != bpf_htons(0x0800)) || skb->vlan_tci & 0xfff)
		return 0;
	if (!(p->transport = read_ip(skb, ETHERNET, p, &p->source.address, &p->destination.address)))
		return 0;
	if (p->protocol == (p->ipv6 ? ICMPV6 : ICMP))
		return read_error(skb, p);
	struct tcp *tcp = &p->buffer.tcp;
	if (p->protocol != TCP || bpf_skb_load_bytes(skb, p->transport, tcp, sizeof(*tcp)))
		return 0;
	p->source.port = tcp->source, p->destination.port = tcp->destination;
	p->sequence = bpf_ntohl(tcp->sequence), p->acknowledgement = bpf_ntohl(tcp->acknowledgement);
	p->flags = tcp->flags, p->zero_window = !tcp->window;
	// A merged segment of over 64 KiB has no length in its header.
	p->length = (p->length ?: skb->len - p->transport) - (tcp->offset >> 4) * 4;
	return (__s32)p->length >= 0;
}

static __always_inline int same_address(const struct address *a, const struct address *b) {
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) | (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

// search_directory returns the id of an endpoint, or MAX_ENDPOINTS.
// A function that is not static is verified only once, and not again for each way to it.
__noinline __u32 search_directory(const struct directory *directory, const struct socket *end) {
	if (!directory || !end)
		return MAX_ENDPOINTS;
#pragma unroll
	for (__u32 id = 0; id < MAX_ENDPOINTS; id++) {
		if (id >= directory->count)
			break;
		if (directory->addresses[id].port == end->port && same_address(&directory->addresses[id].address, &end->address))
			return id;
	}
	return MAX_ENDPOINTS;
}

static __always_inline struct endpoint *find_endpoint(const struct socket *end) {
	__u32 id = search_directory(AT(directories, 0), end);
	return id < MAX_ENDPOINTS ? AT(endpoints, id) : 0;
}

static __always_inline int is_syn(const struct packet *p) { return (p->flags & (SYN | ACK | RST)) == SYN; }

static __always_inline void set_ttl(struct __sk_buff *skb, struct packet *p, __u8 ttl) {
	__u8 *field = p->buffer.bytes;
	field[0] = p->protocol, field[1] = ttl;
	if (p->ipv6) {
		bpf_skb_store_bytes(skb, ETHERNET + 6, field, 2, BPF_F_RECOMPUTE_CSUM);
	} else {
		bpf_l3_csum_replace(skb, ETHERNET + 10, bpf_htons(p->ttl << 8), bpf_htons(ttl << 8), 2);
		bpf_skb_store_bytes(skb, ETHERNET + 8, field + 1, 1, 0);
	}
	p->ttl = ttl;
}

enum end { FROM, TO };

static __always_inline void set_address(struct __sk_buff *skb, struct packet *p, enum end end, struct address *new) {
	struct address *old = end == FROM ? &p->source.address : &p->destination.address;
	__s64 difference = bpf_csum_diff(old->words, sizeof(*old), new->words, sizeof(*new), 0);
	bpf_l4_csum_replace(skb, p->transport + 16, 0, difference, BPF_F_PSEUDO_HDR);
	if (p->ipv6) {
		bpf_skb_store_bytes(skb, ETHERNET + 8 + end * 16, new, sizeof(*new), BPF_F_RECOMPUTE_CSUM);
	} else {
		bpf_l3_csum_replace(skb, ETHERNET + 10, 0, difference, 0);
		bpf_skb_store_bytes(skb, ETHERNET + 12 + end * 4, &new->words[3], 4, 0);
	}
}

static __always_inline void set_macs(struct __sk_buff *skb, struct packet *p, const struct mac *to, const struct mac *from) {
	p->buffer.macs[0] = *to, p->buffer.macs[1] = *from;
	bpf_skb_store_bytes(skb, 0, p->buffer.macs, sizeof(p->buffer.macs), 0);
}

// arrival is a packet for an endpoint, with all that was looked up for it.
struct arrival {
	struct __sk_buff *skb;
	struct packet *packet;
	struct settings *settings;
	struct endpoint *endpoint;
};

// send_back returns the packet to the node that it came from.
static __always_inline int send_back(struct arrival *a, __u8 mark) {
	set_ttl(a->skb, a->packet, mark);
	set_macs(a->skb, a->packet, &a->packet->sender, &a->endpoint->mac);
	return bpf_redirect(a->endpoint->interface, 0);
}

// socket_state returns the state of the socket that would get the client's packet at another address, or zero.
static __noinline __u32 socket_state(struct arrival *a, const struct address *address, __be16 port) {
	struct bpf_sock_tuple tuple = {};
	struct bpf_sock *socket;
	if (a->packet->ipv6) {
		__builtin_memcpy(tuple.ipv6.saddr, &a->packet->key.client, 16);
		__builtin_memcpy(tuple.ipv6.daddr, address, 16);
		tuple.ipv6.sport = a->packet->key.port, tuple.ipv6.dport = port;
		socket = bpf_skc_lookup_tcp(a->skb, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
	} else {
		tuple.ipv4.saddr = a->packet->key.client.words[3], tuple.ipv4.daddr = address->words[3];
		tuple.ipv4.sport = a->packet->key.port, tuple.ipv4.dport = port;
		socket = bpf_skc_lookup_tcp(a->skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
	}
	if (!socket)
		return 0;
	__u32 state = socket->state;
	bpf_sk_release(socket);
	return state;
}

static __always_inline int is_connected(__u32 state) { return state && state != BPF_TCP_LISTEN; }
