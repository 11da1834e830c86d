// The backend's side: accepting flows for this node's own server, and counting them.
// Connection tracking translates them, so they go on without these programs.
#pragma once

#include "packet.h"

// MAX_JUMP is how far a sequence number may be from the last one and still be believed.
#define MAX_JUMP (1 << 26)

static __always_inline int deliver(struct arrival *a) {
	if (a->packet->protocol == TCP)
		set_ttl(a->skb, a->packet, ACCEPTED);
	return a->settings->pass;
}

static __always_inline __u32 backend_state(struct arrival *a) {
	struct socket *backend = &a->endpoint->backend;
	return backend->port ? socket_state(a, &backend->address, backend->port) : 0;
}

// begin_handshake reports whether the server can take the SYN.
static __noinline int begin_handshake(struct arrival *a, __u8 forwarded) {
	if (!a->endpoint->accepts || a->settings->full)
		return 0;
	__u32 state = backend_state(a);
	if (state != BPF_TCP_LISTEN && state != BPF_TCP_TIME_WAIT)
		return 0;
	ZEROED(struct flow, flow);
	flow.started = flow.active = a->packet->now, flow.forwarded = forwarded;
	flow.client_next = a->packet->sequence + 1, flow.knows_client = 1;
	return !bpf_map_update_elem(&handshakes, &a->packet->key, &flow, BPF_ANY);
}

// end_handshake makes it a flow, if the packet answers the server's SYN-ACK.
static __noinline void end_handshake(struct arrival *a, struct flow *handshake) {
	struct packet *p = a->packet;
	// A SYN-ACK that left by another interface was not seen.
	if ((p->flags & (ACK | RST)) != ACK || (handshake->knows_server ? p->acknowledgement != handshake->server_next : !is_connected(backend_state(a))))
		return;
	handshake->server_next = handshake->server_acked = p->acknowledgement, handshake->knows_server = 1;
	struct totals *total = AT(totals, a->packet->key.endpoint);
	if (total && !bpf_map_update_elem(&flows, &a->packet->key, handshake, BPF_NOEXIST))
		total->opened++;
	bpf_map_delete_elem(&handshakes, &a->packet->key);
}

// advance moves a sequence number forward, and returns by how much.
static __always_inline __u32 advance(__u32 *next, __u32 to) {
	__u32 distance = to - *next;
	if (distance >= MAX_JUMP)
		return 0;
	*next = to;
	return distance;
}

static __always_inline void count_received(struct flow *flow, struct totals *total, __u32 up_to) {
	__u32 bytes = advance(&flow->server_acked, up_to);
	flow->received += bytes, total->received += bytes;
}

static __noinline void end_flow(struct arrival *a, struct flow *flow, struct totals *total) {
	ZEROED(struct closed, record);
	record.key = a->packet->key, record.at = a->packet->now, record.flow = *flow;
	if (bpf_map_delete_elem(&flows, &a->packet->key))
		return;
	total->closed++;
	if (a->settings->logging && bpf_map_push_elem(&closed, &record, 0))
		total->unlogged++;
}

static __noinline void note_client(struct arrival *a, struct flow *flow) {
	struct packet *p = a->packet;
	struct totals *total = AT(totals, a->packet->key.endpoint);
	if (!total || p->protocol != TCP)
		return;
	if (!flow->knows_client)
		flow->client_next = p->sequence, flow->knows_client = 1;
	if (p->sequence - flow->client_next + MAX_JUMP >= 2 * MAX_JUMP)
		return;
	flow->heard = a->packet->now;
	if (!flow->client_closed) {
		__u32 bytes = advance(&flow->client_next, p->sequence + p->length);
		flow->sent += bytes, total->sent += bytes;
		if (bytes)
			flow->active = a->packet->now, flow->lagging = 0;
	}
	if (p->flags & ACK && !flow->knows_server)
		flow->server_next = flow->server_acked = p->acknowledgement, flow->knows_server = 1;
	if (p->flags & ACK && !flow->server_closed)
		count_received(flow, total, p->acknowledgement);
	flow->lagging |= p->zero_window;
	if (!(p->flags & (FIN | RST)))
		return;
	flow->client_closed = 1, flow->ending = flow->ending ?: p->flags & RST ? CLIENT_RESET : CLIENT_CLOSED;
	if (p->flags & RST || flow->server_closed)
		end_flow(a, flow, total);
}

static __always_inline void note_server(struct arrival *a, struct flow *flow) {
	struct packet *p = a->packet;
	struct totals *total = AT(totals, a->packet->key.endpoint);
	// A SYN-ACK here only wakes the client.
	if (!total || p->protocol != TCP || p->flags & SYN)
		return;
	if (!flow->knows_server)
		flow->server_next = flow->server_acked = p->sequence, flow->knows_server = 1;
	if (p->flags & ACK && !flow->knows_client)
		flow->client_next = p->acknowledgement, flow->knows_client = 1;
	__u8 caught_up = flow->server_next == flow->server_acked && !flow->lagging;
	if (p->length && advance(&flow->server_next, p->sequence + p->length))
		flow->active = a->packet->now, total->heard += caught_up;
	if (!(p->flags & (FIN | RST)))
		return;
	if (!flow->server_closed)
		count_received(flow, total, flow->server_next);
	total->dropped += !flow->ending && !flow->received && a->packet->now - flow->started < 2 * SECOND;
	flow->server_closed = 1, flow->ending = flow->ending ?: p->flags & RST ? BACKEND_RESET : BACKEND_CLOSED;
	if (p->flags & RST || flow->client_closed)
		end_flow(a, flow, total);
}

// answer_handshake passes only what cannot harm a client that sends its SYN again, and so goes to the relay.
static __always_inline int answer_handshake(struct arrival *a, struct flow *handshake) {
	struct packet *p = a->packet;
	// The relay may serve a client that this host's firewall refuses.
	if (p->protocol != TCP || p->flags & RST)
		return DROP;
	if (!(p->flags & SYN))
		return PASS_ON;
	// The first repeat would race with the relay's SYN-ACK.
	if (handshake->knows_server && handshake->forwarded && a->packet->now - handshake->started < 5 * SECOND / 2)
		return DROP;
	handshake->server_next = p->sequence + 1, handshake->knows_server = 1;
	return PASS_ON;
}
