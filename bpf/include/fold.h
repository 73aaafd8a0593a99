/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/*
 * Folding of repeats. Each CPU remembers the facts that it recorded lately in a
 * fixed table, so nothing needs a lock or cleaning up. A fact that falls out of
 * the table is only recorded again.
 */
#pragma once

#include "record.h"

#define FOLD_ENTRIES 1024
#define FOLD_WORDS 64 /* a longer fact is never folded */
#define FOLD_NANOSECONDS 1000000000

struct fold {
	__u64 hash;
	__u64 time;
	__u32 repeats;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, FOLD_ENTRIES);
	__type(key, __u32);
	__type(value, struct fold);
} folds SEC(".maps");

/* Secret, or a sandbox could hide one act behind another with the same hash. */
const volatile __u64 fold_key[2] = {};

static __always_inline __u64 rotate(__u64 x, int bits)
{
	return x << bits | x >> (64 - bits);
}

static __always_inline void sip_round(__u64 *v)
{
	v[0] += v[1];
	v[2] += v[3];
	v[1] = rotate(v[1], 13) ^ v[0];
	v[3] = rotate(v[3], 16) ^ v[2];
	v[0] = rotate(v[0], 32) + v[3];
	v[2] += v[1];
	v[1] = rotate(v[1], 17) ^ v[2];
	v[3] = rotate(v[3], 21) ^ v[0];
	v[2] = rotate(v[2], 32);
}

/*
 * Hashes the draft's fact with SipHash-1-3's rounds, leaving the result in
 * *hash. The fact holds its own lengths, so it is padded with zeros alone.
 */
__noinline int hash_fact(struct draft *d, __u64 *hash)
{
	if (!d || !hash)
		return false;
	const __u32 head = sizeof(struct record) - __builtin_offsetof(struct record, process);
	__u32 words = (head + d->used + 7) / 8;
	char *padding = draft_room(d, 8);
	if (!padding || words > FOLD_WORDS)
		return false;
	__builtin_memset(padding, 0, 8);

	__u64 v[4] = {
		fold_key[0] ^ 0x736f6d6570736575,
		fold_key[1] ^ 0x646f72616e646f6d,
		fold_key[0] ^ 0x6c7967656e657261,
		fold_key[1] ^ 0x7465646279746573,
	};
	const __u64 *fact = &d->record.process;
	for (__u32 i = 0; i < FOLD_WORDS; i++) {
		v[3] ^= fact[i];
		sip_round(v);
		v[0] ^= fact[i];
		if (i + 1 >= words)
			break;
	}
	v[2] ^= 0xff;
	sip_round(v);
	sip_round(v);
	sip_round(v);
	*hash = v[0] ^ v[1] ^ v[2] ^ v[3];
	return true;
}
