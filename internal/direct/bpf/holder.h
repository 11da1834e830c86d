// The holder's side: sending each flow to its node, and finding that node for a flow that it does not know.
#pragma once

#include "backend.h"
#include "choose.h"

// A client that has failed to reach a backend FAILURE_LIMIT times in a row is relayed to it for FAILURE_MEMORY.
#define FAILURE_LIMIT 2
#define FAILURE_MEMORY (300 * SECOND)

static __always_inline __u32 choice_of(struct arrival *a, struct route *route) { return a->endpoint->service * MAX_CHOICES + route->choice; }

static __always_inline struct route *find_route(struct arrival *a) {
	struct route *route = bpf_map_lookup_elem(&routes, &a->packet->key);
	return route && route->epoch == a->settings->epoch ? route : 0;
}

static __always_inline int address_to(struct __sk_buff *skb, struct packet *p, const struct endpoint *endpoint, __u32 node) {
	struct mac *mac = AT(macs, node * 16 + endpoint->vip);
	if (!mac)
		return 0;
	set_macs(skb, p, mac, &endpoint->mac);
	return 1;
}

struct sending {
	struct __sk_buff *skb;
	struct packet *packet;
	const struct endpoint *endpoint;
	__u64 nodes;
};

static long send_copy(__u32 node, struct sending *s) {
	if (s->nodes >> node & 1 && address_to(s->skb, s->packet, s->endpoint, node))
		bpf_clone_redirect(s->skb, s->endpoint->interface, 0);
	return s->nodes >> node <= 1;
}

__noinline int send_copies(struct __sk_buff *skb, struct packet *p, const struct endpoint *endpoint, __u64 nodes) {
	if (!p || !endpoint)
		return 0;
	struct sending s = {skb, p, endpoint, nodes};
	return bpf_loop(MAX_NODES, send_copy, &s, 0);
}

// offer sends the packet to several nodes at once, so that a dead one delays nothing.
static __noinline int offer(struct arrival *a, __u64 nodes) {
	set_ttl(a->skb, a->packet, OFFERED);
	send_copies(a->skb, a->packet, a->endpoint, nodes);
	return DROP;
}

// only_bit returns the number of the one bit that is set.
static __always_inline __u32 only_bit(__u64 bits) {
	bits--;
	bits -= bits >> 1 & 0x5555555555555555ULL;
	bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL);
	return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

static __noinline int send_to(struct arrival *a, __u32 node, __u8 mark) {
	set_ttl(a->skb, a->packet, mark);
	return address_to(a->skb, a->packet, a->endpoint, node) ? bpf_redirect(a->endpoint->interface, 0) : DROP;
}

static __always_inline void uncount(struct arrival *a, struct route *route) {
	struct usage *usage = AT(usages, choice_of(a, route));
	if (usage && route->counted)
		__sync_fetch_and_add(&usage->load, -1);
	route->counted = 0;
}

// give_to_host ends a search. The host's stack resets a packet that is not a SYN.
static __always_inline int give_to_host(struct arrival *a, struct route *route) {
	if (!a->settings->settled && !is_syn(a->packet)) {
		bpf_map_delete_elem(&routes, &a->packet->key);
		return DROP;
	}
	// The client may have tried this node before it was relayed. That must not hold back the reset.
	bpf_map_delete_elem(&handshakes, &a->packet->key);
	// The waker answers to the address that a packet came from.
	if (*(__u32 *)route->client.bytes || *(__u16 *)&route->client.bytes[4])
		set_macs(a->skb, a->packet, &a->endpoint->mac, &route->client);
	return a->settings->pass;
}

// search asks every node that may have the flow, apart from those that have refused it.
static __always_inline int search(struct arrival *a, struct route *route, __u64 refused) {
	route->nodes = route->searched ? 0 : a->settings->candidates & ~refused;
	route->searched = 1;
	return route->nodes ? offer(a, route->nodes) : give_to_host(a, route);
}

static __always_inline int relay_instead(struct arrival *a, struct route *route) {
	struct usage *usage = AT(usages, choice_of(a, route));
	if (usage && route->chosen)
		__sync_fetch_and_add(&usage->failures, 1);
	uncount(a, route);
	route->nodes = 0, route->own = 0, route->chosen = 0;
	bpf_map_delete_elem(&handshakes, &a->packet->key);
	return a->settings->pass;
}

// needs_relay is true for a node's VIP check, for clients on the nodes, which may soon have the VIP
// themselves, and for a client whose packets may come in fragments, which have no ports.
static __always_inline int needs_relay(struct arrival *a) {
	__be32 option = 0;
	if (bpf_ntohs(a->packet->key.port) >= a->settings->first_check_port && !bpf_skb_load_bytes(a->skb, a->packet->transport + 20, &option, 4) &&
	    option == bpf_htonl(0x02040000 | a->settings->check_mss))
		return 1;
	return a->packet->may_fragment || bpf_map_lookup_elem(&nodes, &a->packet->sender) || bpf_map_lookup_elem(&members, &a->packet->key.client);
}

// has_failed also notes in the route whether this client has ever failed.
static __always_inline int has_failed(struct arrival *a, struct route *route) {
	struct client_key key = {a->packet->key.client, choice_of(a, route)};
	struct client *client = bpf_map_lookup_elem(&clients, &key);
	if (!client)
		return 0;
	route->doubted = 1;
	return client->failures >= FAILURE_LIMIT && a->packet->now - client->failed_at < FAILURE_MEMORY;
}

static __noinline int open_route(struct arrival *a) {
	ZEROED(struct route, route);
	route.epoch = a->settings->epoch, route.first_sequence = a->packet->sequence, route.client = a->packet->sender, route.opening = 1;
	__u32 index = needs_relay(a) ? MAX_CHOICES : choose(a->endpoint->service, hash_address(&a->packet->key.client)), node = OWN_NODE;
	route.choice = index, route.chosen = route.counted = index < MAX_CHOICES;
	struct choice *choice = AT(choices, choice_of(a, &route));
	if (choice && route.chosen && choice->direct >> a->endpoint->vip & 1 && !has_failed(a, &route)) {
		if ((node = choice->node) != OWN_NODE)
			route.nodes = 1ULL << (node & 63);
		else if (!(route.own = begin_handshake(a, 0)))
			relay_instead(a, &route);
	}
	bpf_map_update_elem(&routes, &a->packet->key, &route, BPF_ANY);
	if (route.nodes)
		return send_to(a, node, TAKE);
	if (route.own)
		return deliver(a);
	bpf_map_delete_elem(&handshakes, &a->packet->key);
	return a->settings->pass;
}

// repeat_syn relays a client that has had no answer.
static __noinline int repeat_syn(struct arrival *a, struct route *route) {
	if (!route->nodes && !route->own)
		return a->settings->pass;
	struct client_key key = {a->packet->key.client, choice_of(a, route)};
	struct client *before = bpf_map_lookup_elem(&clients, &key);
	ZEROED(struct client, client);
	client.failed_at = a->packet->now, client.failures = before ? before->failures + 1 : 1;
	bpf_map_update_elem(&clients, &key, &client, BPF_ANY);
	route->doubted = 1;
	// Connection tracking has already given this one to the server.
	struct flow *handshake = bpf_map_lookup_elem(&handshakes, &a->packet->key);
	if (route->own && handshake && handshake->knows_server)
		return deliver(a);
	return relay_instead(a, route);
}

static __always_inline int route_syn(struct arrival *a) {
	struct route *route = find_route(a);
	if (route) {
		if (route->opening && route->first_sequence == a->packet->sequence)
			return repeat_syn(a, route);
		// A stray SYN must not take the route from a flow that is alive, so its node decides.
		if (!route->opening && !route->ended && route->nodes & a->settings->candidates)
			return offer(a, route->nodes & a->settings->candidates);
		uncount(a, route);
	}
	return open_route(a);
}

// follow keeps a route up to date with a packet from the client that is not a SYN.
static __noinline void follow(struct arrival *a, struct route *route) {
	if (route->opening && (a->packet->flags & (ACK | RST)) == ACK) {
		route->opening = 0;
		struct client_key key = {a->packet->key.client, choice_of(a, route)};
		struct usage *usage = AT(usages, key.choice);
		if (usage && route->chosen && (route->nodes || route->own)) {
			usage->client = a->packet->key, usage->handshakes++;
			if (route->doubted)
				bpf_map_delete_elem(&clients, &key);
		}
	}
	if (a->packet->flags & (FIN | RST)) {
		route->ended = 1;
		uncount(a, route);
	}
}

static __noinline int route_unknown(struct arrival *a) {
	struct address *vip = &a->packet->destination.address;
	__u8 relayed = is_connected(socket_state(a, vip, a->packet->destination.port)) || is_connected(socket_state(a, vip, bpf_htons(a->settings->private_port)));
	ZEROED(struct route, fresh);
	fresh.epoch = a->settings->epoch, fresh.client = a->packet->sender;
	bpf_map_update_elem(&routes, &a->packet->key, &fresh, BPF_ANY);
	if (relayed)
		return a->settings->pass;
	struct route *route = find_route(a);
	return route ? search(a, route, 0) : DROP;
}

static __always_inline int route_known(struct arrival *a, struct route *route) {
	__u64 nodes = route->nodes & a->settings->candidates;
	if (!nodes)
		return search(a, route, 0);
	route->client = a->packet->sender;
	return nodes & (nodes - 1) ? offer(a, nodes) : send_to(a, only_bit(nodes), KNOWN);
}

// on_refusal handles a packet that a node has sent back.
static __noinline int on_refusal(struct arrival *a, __u32 node) {
	struct route *route = find_route(a);
	__u64 refused = 1ULL << (node & 63);
	if (!route)
		return DROP;
	if (a->packet->ttl == TAKE - 1)
		return route->nodes == refused && route->opening ? relay_instead(a, route) : DROP;
	if (!route->nodes)
		return is_syn(a->packet) ? DROP : give_to_host(a, route);
	if (!(route->nodes & refused))
		return DROP;
	if ((route->nodes &= a->settings->candidates & ~refused))
		return DROP;
	uncount(a, route);
	// No other node can have a flow that began here. A search would wait for those without a daemon.
	route->searched |= route->chosen && !route->ended;
	if (!is_syn(a->packet))
		return search(a, route, refused);
	a->packet->sender = route->client;
	return open_route(a);
}
