// Choosing a backend, by the rules of the balancer's pool.
#pragma once

#include "packet.h"

struct choosing {
	__u64 client, cost, turn;
	__u32 first, best;
	__u8 policy;
};

// mix is the finalizer of SplitMix64.
static __always_inline __u64 mix(__u64 x) {
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

static __always_inline __u64 hash_address(const struct address *a) {
	__u64 high = (__u64)bpf_ntohl(a->words[0]) << 32 | bpf_ntohl(a->words[1]);
	return mix(mix(high) ^ ((__u64)bpf_ntohl(a->words[2]) << 32 | bpf_ntohl(a->words[3])));
}

// distance is -log2(hash / 2^64), with 24 bits after the point. It has no branches, which the verifier would all follow.
__noinline __u64 distance(__u64 hash) {
	__u64 x = hash >> 32 | 1, whole = 1, fraction = 0;
#pragma unroll
	for (int shift = 16; shift; shift /= 2) {
		__u64 by = (((x >> (32 - shift)) - 1) >> 63) * shift;
		asm volatile("" : "+r"(by));
		x <<= by, whole += by;
	}
#pragma unroll
	for (int i = 0; i < 24; i++) {
		x = x * x >> 31;
		__u64 bit = x >> 32;
		x >>= bit, fraction = fraction << 1 | bit;
	}
	return (whole << 24) - fraction;
}

static long consider(__u32 index, struct choosing *c) {
	struct choice *choice = AT(choices, c->first + index);
	struct usage *usage = AT(usages, c->first + index);
	if (!choice || !usage || !choice->step)
		return 0;
	__u64 cost = 0;
	__s32 load = choice->base + usage->load;
	if (c->policy == SOURCE)
		cost = distance(mix(c->client ^ choice->hash)) * choice->step;
	else if (c->policy == LEAST_CONN && load > 0)
		cost = (__u64)load * choice->step;
	if (cost < c->cost || (cost == c->cost && usage->turn < c->turn))
		c->best = index, c->cost = cost, c->turn = usage->turn;
	return 0;
}

// choose returns the index of a choice of the service, or MAX_CHOICES. It adds the flow to that choice's load.
__noinline __u32 choose(__u32 id, __u64 client) {
	struct service *service = AT(services, id);
	__u64 *clock = AT(clocks, id);
	if (!service || !clock)
		return MAX_CHOICES;
	struct choosing c = {.client = client, .cost = -1, .first = id * MAX_CHOICES, .best = MAX_CHOICES, .policy = service->policy};
	bpf_loop(service->choices, consider, &c, 0);
	struct choice *choice = AT(choices, c.first + c.best);
	struct usage *usage = AT(usages, c.first + c.best);
	if (c.best >= MAX_CHOICES || !choice || !usage)
		return MAX_CHOICES;
	if (*clock < usage->turn)
		*clock = usage->turn;
	usage->turn = *clock + choice->step;
	__sync_fetch_and_add(&usage->load, 1);
	return c.best;
}
