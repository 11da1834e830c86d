// The programs of direct forwarding. Every node runs the first two on the interfaces of its VIPs.
//
// Test each pointer once, where it is looked up. Without CAP_PERFMON, a verifier before Linux 6.17
// also follows the branch that cannot be taken, and refuses a program that would use a null pointer there.

#include "holder.h"
#include "probe.h"

#define PACKET_HOST 0

// begin returns null once the daemon has stopped renewing the settings.
static __always_inline struct settings *begin(struct packet *p) {
	struct settings *current = AT(settings, 0);
	p->now = bpf_ktime_get_coarse_ns();
	return current && p->now < current->alive_until ? current : 0;
}

static __always_inline int is_refusal(__u8 ttl) { return ttl == TAKE - 1 || ttl == OFFERED - 1 || ttl == KNOWN - 1; }

// from_node handles a packet that another node has marked, and that belongs to no flow here.
static __always_inline int from_node(struct arrival *a, __u32 node, __u8 mismatched) {
	__u8 mark = a->packet->ttl;
	if (is_refusal(mark))
		return on_refusal(a, node);
	if (mark == CLAIMED) {
		struct route *route = find_route(a);
		if (route && route->nodes)
			route->nodes = 1ULL << (node & 63);
		return DROP;
	}
	if (mark == TAKE)
		return is_syn(a->packet) && begin_handshake(a, 1) ? deliver(a) : send_back(a, mark - 1);
	// A flow that has just closed still has its socket. It is not accepted anew: the socket
	// may be that of a client that came straight to this node, from the same port.
	if (!is_syn(a->packet) && !mismatched && is_connected(backend_state(a)))
		return a->settings->pass;
	return send_back(a, mark - 1);
}

static __noinline int accept(struct arrival *a, struct flow *flow, __u8 marked) {
	if (marked && a->packet->ttl == OFFERED) {
		set_ttl(a->skb, a->packet, CLAIMED);
		set_macs(a->skb, a->packet, &a->packet->sender, &a->endpoint->mac);
		bpf_clone_redirect(a->skb, a->endpoint->interface, 0);
		set_macs(a->skb, a->packet, &a->endpoint->mac, &a->packet->sender);
	}
	if (!is_syn(a->packet))
		note_client(a, flow);
	return deliver(a);
}

SEC("tc")
int cpvip_ingress(struct __sk_buff *skb) {
	struct packet *p = AT(packets, INGRESS);
	if (!p || skb->pkt_type != PACKET_HOST || !read_packet(skb, p) || p->ttl == ACCEPTED)
		return PASS_ON;
	struct endpoint *endpoint = p->ttl == PROBE_REPLY || p->ttl == PROBE_REPLY_BACK ? find_endpoint(&p->source) : 0;
	__u8 is_reply = !!endpoint;
	if (!is_reply && !(endpoint = find_endpoint(&p->destination)))
		return PASS_ON;
	struct settings *current = begin(p);
	if (!current || bpf_skb_load_bytes(skb, sizeof(p->sender), &p->sender, sizeof(p->sender)))
		return PASS_ON;
	struct arrival a = {skb, p, current, endpoint};

	p->key.client = p->source.address, p->key.port = p->source.port, p->key.endpoint = endpoint->id;
	struct flow *flow;
	// Most packets on a standby. Whoever sent it, it belongs here.
	if (p->ttl == KNOWN && p->now >= current->forward_until && (flow = bpf_map_lookup_elem(&flows, &p->key)))
		return accept(&a, flow, 1);

	// A mark counts only from a node. A client's TTL may have fallen as low on its way.
	__u32 node = MAX_NODES;
	if (p->ttl <= PROBE) {
		__u32 *found = bpf_map_lookup_elem(&nodes, &p->sender);
		if (found)
			node = *found;
	}
	if (is_reply)
		return node >= MAX_NODES ? PASS_ON : p->ttl == PROBE_REPLY ? send_back(&a, PROBE_REPLY_BACK) : receive_probe_reply(&a);
	if (node < MAX_NODES && p->ttl == PROBE)
		return send_back(&a, PROBE_BACK);
	if (node < MAX_NODES && p->ttl == PROBE_BACK)
		return receive_probe(&a);
	__u8 marked = node < MAX_NODES && (p->ttl == CLAIMED || (p->ttl >= KNOWN - 1 && p->ttl <= TAKE));
	__u8 forwards = !marked && p->now < a.settings->forward_until, routed = 0;

	if (forwards && !is_syn(p)) {
		struct route *route = find_route(&a);
		if (route) {
			follow(&a, route);
			if (route->nodes)
				return route_known(&a, route);
			routed = 1;
		}
	}
	if ((flow = bpf_map_lookup_elem(&flows, &p->key)))
		return accept(&a, flow, marked);
	__u8 mismatched = 0;
	if (!is_syn(p) && (flow = bpf_map_lookup_elem(&handshakes, &p->key))) {
		end_handshake(&a, flow);
		if ((flow = bpf_map_lookup_elem(&flows, &p->key)))
			return accept(&a, flow, marked);
		mismatched = !(p->flags & RST);
	}
	if (marked)
		return from_node(&a, node, mismatched);
	if (!forwards || routed)
		return a.settings->pass;
	return is_syn(p) ? route_syn(&a) : route_unknown(&a);
}

SEC("tc")
int cpvip_egress(struct __sk_buff *skb) {
	struct packet *p = AT(packets, EGRESS);
	if (!p || !read_packet(skb, p))
		return PASS_ON;
	if (p->ttl == PROBE && begin(p))
		send_probe(skb, p);
	struct endpoint *endpoint = find_endpoint(&p->source);
	if (!endpoint)
		return PASS_ON;
	struct settings *current = begin(p);
	if (!current)
		return PASS_ON;
	struct arrival a = {skb, p, current, endpoint};
	p->key.client = p->destination.address, p->key.port = p->destination.port, p->key.endpoint = a.endpoint->id;
	struct flow *flow = bpf_map_lookup_elem(&flows, &p->key);
	if (flow)
		note_server(&a, flow);
	else if ((flow = bpf_map_lookup_elem(&handshakes, &p->key)))
		return answer_handshake(&a, flow);
	return PASS_ON;
}

SEC("sk_lookup")
int cpvip_probes(struct bpf_sk_lookup *lookup) {
	catch_probe(lookup);
	return SK_PASS;
}
