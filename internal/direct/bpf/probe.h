// A probe is a node's connection to itself, by way of a peer. Its packets meet what a client's would:
//
//	node ──► peer   to the VIP                              (PROBE)
//	node ◄── peer   with a source that is not the peer's    (PROBE_BACK), then through the node's NAT and firewall
//	node ──► peer   the reply, from the VIP                 (PROBE_REPLY)
//	node ◄── peer                                           (PROBE_REPLY_BACK)
//
// The node's two sockets each take the peer for their other end. On the wire, as with
// a client, the peer's port never carries a reply that belongs to the first two lines.
#pragma once

#include "backend.h"

#define AF_INET 2

static __always_inline struct probe *find_probe(struct packet *p, __be16 port) {
	return p->protocol == TCP ? AT(probes, p->ipv6 << 16 | bpf_ntohs(port)) : 0;
}

static __noinline void send_probe(struct __sk_buff *skb, struct packet *p) {
	struct probe *probe = find_probe(p, p->source.port);
	if (probe && same_address(&probe->peer, &p->destination.address))
		set_address(skb, p, TO, &probe->vip);
}

static __noinline int receive_probe(struct arrival *a) {
	struct probe *probe = find_probe(a->packet, a->packet->source.port);
	if (!probe)
		return DROP;
	set_address(a->skb, a->packet, FROM, &probe->peer);
	if (is_syn(a->packet))
		probe->expected_until = a->packet->now + SECOND / 20;
	return deliver(a);
}

// catch_probe gives a probe to the daemon's listener, so that the server sees nothing. A socket
// that the ingress program assigned would be lost wherever a packet socket also gets the packet.
static __always_inline void catch_probe(struct bpf_sk_lookup *lookup) {
	__u32 ipv6 = lookup->family != AF_INET;
	struct probe *probe = lookup->protocol == TCP ? AT(probes, ipv6 << 16 | bpf_ntohs(lookup->remote_port)) : 0;
	if (!probe || bpf_ktime_get_coarse_ns() >= probe->expected_until)
		return;
	if (probe->peer.words[3] != (lookup->remote_ip4 | lookup->remote_ip6[3]))
		return;
	struct bpf_sock *listener = AT(listeners, ipv6);
	if (!listener)
		return;
	bpf_sk_assign(lookup, listener, 0);
	bpf_sk_release(listener);
}

static __noinline int receive_probe_reply(struct arrival *a) {
	struct probe *probe = find_probe(a->packet, a->packet->destination.port);
	if (!probe)
		return DROP;
	set_address(a->skb, a->packet, FROM, &probe->peer);
	set_address(a->skb, a->packet, TO, &probe->self);
	return a->settings->pass;
}
