/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* The way from a draft to user space: fair shares, back pressure and loss. */
#pragma once

#include "fold.h"

#define RING_SIZE (4 << 20)
#define SIGKILL 9
#define SIGSTOP 19

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_SIZE);
} records SEC(".maps");

/*
 * A slot's counters, which user space maps into its memory. It clears losses.
 * Slot 0 belongs to no sandbox, and counts the losses of all.
 */
struct tally {
	__u64 produced; /* bytes of records */
	__u64 consumed; /* written by user space */
	__u64 lost;
	__u64 alarmed; /* set here, cleared by user space when it thaws */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_SANDBOXES + 1);
	__type(key, __u32);
	__type(value, struct tally);
} tallies SEC(".maps");

/* Asks that a sandbox be frozen. It has its own ring, so as not to queue. */
struct alarm {
	__u32 serial;
	__u32 stopped; /* a process that waits for SIGCONT, or 0 */
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} alarms SEC(".maps");

/* The processes whose program this CPU has already sent. */
#define INTRODUCTIONS 64

struct introduction {
	__u64 process;
	__u32 serial;
	__u32 pid;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, INTRODUCTIONS);
	__type(key, __u32);
	__type(value, struct introduction);
} introductions SEC(".maps");

static __always_inline void count_loss(struct draft *d, struct tally *tally)
{
	__u32 all = 0;
	struct tally *total = bpf_map_lookup_elem(&tallies, &all);
	__sync_fetch_and_add(&tally->lost, 1);
	if (total)
		__sync_fetch_and_add(&total->lost, 1);
	/* It outran both the freezer and SIGSTOP, and must not go on unrecorded. */
	if (d->sandbox.blocks && !(d->record.flags & FLAG_CARRIED))
		bpf_send_signal(SIGKILL);
}

/*
 * The freezer comes first, as the sandbox cannot notice it. SIGSTOP is for when
 * the service is too slow even to freeze.
 */
static __always_inline void push_back(struct draft *d, struct tally *tally, __s64 backlog, __s64 free)
{
	bool stop = backlog > free && !(d->record.flags & FLAG_CARRIED);
	bool freeze = backlog > RING_SIZE / 8 || free < RING_SIZE / 2;
	if (!stop && (!freeze || tally->alarmed))
		return;
	struct alarm *alarm = bpf_ringbuf_reserve(&alarms, sizeof(*alarm), 0);
	if (!alarm)
		return;
	tally->alarmed = true;
	alarm->serial = d->sandbox.serial;
	alarm->stopped = stop && !bpf_send_signal(SIGSTOP) ? d->record.pid : 0;
	bpf_ringbuf_submit(alarm, 0);
}

/*
 * Sends the draft as it stands, and returns whether there was room. A sandbox
 * may hold twice as much of the ring as is free, so however many flood it, some
 * is left for those that keep up.
 */
__noinline int output(struct draft *d)
{
	if (!d)
		return false;
	__u32 slot = d->sandbox.slot;
	struct tally *tally = bpf_map_lookup_elem(&tallies, &slot);
	if (!tally)
		return false;
	__s64 backlog = tally->produced - tally->consumed;
	__s64 free = RING_SIZE - bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
	__u64 size = sizeof(struct record) + d->used;
	barrier_var(size);
	if (size > sizeof(struct record) + DATA_MAX || backlog > 2 * free ||
	    bpf_ringbuf_output(&records, d, size, 0)) {
		count_loss(d, tally);
		return false;
	}
	__sync_fetch_and_add(&tally->produced, size);
	if (d->sandbox.blocks)
		push_back(d, tally, backlog, free);
	return true;
}

/* Adds who acted to the draft and sends it. */
__noinline int deliver(struct draft *d)
{
	if (!d)
		return false;
	struct record *r = &d->record;
	r->time = bpf_ktime_get_boot_ns();
	if (r->flags & FLAG_CARRIED)
		return output(d);

	struct task_struct *task = bpf_get_current_task_btf();
	struct task_struct *parent = task->real_parent;
	r->thread = thread_id(task);
	r->ppid = service_level ? pid_at(parent->group_leader, service_level) : parent->tgid;
	if (r->op == OP_EXIT)
		return output(d);

	__u32 index = r->pid % INTRODUCTIONS;
	struct introduction *known = bpf_map_lookup_elem(&introductions, &index);
	if (!known || (known->process == r->process && known->serial == r->serial && known->pid == r->pid))
		return output(d);
	walk_file(&d->walk, BPF_CORE_READ(task, mm, exe_file));
	put_walk(d, SECTION_PROGRAM, PROGRAM_END, &d->walk);
	if (!output(d))
		return false;
	*known = (struct introduction){ .process = r->process, .serial = r->serial, .pid = r->pid };
	return true;
}

/* Delivers the draft, unless the same fact was delivered a moment ago. */
static __always_inline void deliver_folded(struct draft *d)
{
	__u64 hash = 0;
	struct fold *fold = NULL;
	if (hash_fact(d, &hash)) {
		__u32 index = hash % FOLD_ENTRIES;
		fold = bpf_map_lookup_elem(&folds, &index);
	}
	if (fold && fold->hash == hash) {
		if (bpf_ktime_get_boot_ns() - fold->time < FOLD_NANOSECONDS) {
			fold->repeats++;
			return;
		}
		d->record.repeats = fold->repeats;
	}
	/* A fact that was lost is not remembered, so that its repeat gets through. */
	if (deliver(d) && fold)
		*fold = (struct fold){ .hash = hash, .time = d->record.time };
}
