/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* The layout of a record, and how one is put together. */
#pragma once

#include "call.h"

/* The byte strings that follow a record, in this order. Any may be empty. */
enum section {
	SECTION_WALK, /* operand 0: the object itself, or the directory of its name */
	SECTION_NAME,
	SECTION_TARGET_WALK,
	SECTION_TARGET_NAME,
	SECTION_EXTRA, /* arguments, a socket address, or an exiting task's name */
	SECTION_PROGRAM, /* a walk; left out when user space has it already */
	SECTIONS,
};

enum flag {
	FLAG_READ = 1 << 0,
	FLAG_WRITE = 1 << 1,
	FLAG_CREATE = 1 << 2,
	FLAG_EXCHANGE = 1 << 3,
	FLAG_CARRIED = 1 << 4, /* init made the call, for the record's thread */
	FLAG_ARGS_CUT = 1 << 5,
	FLAG_UNREADABLE = 1 << 6, /* a name was not in the caller's memory */
	FLAG_RESOLVED = 1 << 7, /* the walks are whole paths, and names only as asked */
};

struct record {
	__u64 time; /* CLOCK_BOOTTIME */
	__u32 slot;
	__u32 repeats; /* folded since the last record of this fact */
	__u32 ppid;
	__u32 thread; /* in the sandbox's pid namespace */

	/* From here to the end of SECTION_EXTRA is the fact, which folding compares. */
	__u64 process; /* differs for each process, and after each exec */
	__u64 object; /* an opened file's inode, or a guarded call's first argument */
	__u32 serial;
	__u32 pid;
	__s32 result; /* 0, a negative errno, or a wait status */
	__u16 call;
	__u8 op;
	__u8 flags;
	__u16 lengths[SECTIONS];
	__u8 ends[4]; /* an enum walk_end for each operand, then for the program */
};

#define PROGRAM_END 2
#define ARGS_CHUNK 8192
#define DATA_MAX (24 * 1024)

/* A record being made. */
struct draft {
	struct record record;
	char data[DATA_MAX];
	__u32 used;
	struct sandbox sandbox;
	__u64 args[8]; /* by position; args[0] is AT_FDCWD */
	struct walk walk;
};

/*
 * One draft for each program. On some kernels a program can be preempted by
 * another, but never by itself.
 */
enum drafter { DRAFTER_CALL, DRAFTER_EXEC, DRAFTER_EXIT, DRAFTERS };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, DRAFTERS);
	__type(key, __u32);
	__type(value, struct draft);
} drafts SEC(".maps");

/*
 * A thread's id in its sandbox's pid namespace: pid_at with fewer helper calls,
 * for a task whose type the verifier knows.
 */
static __always_inline __u32 thread_id(struct task_struct *task)
{
	struct pid *pid = task->thread_pid;
	if (pid->level <= service_level)
		return 0;
	struct upid *id = (void *)pid + bpf_core_field_offset(pid->numbers) +
			  (service_level + 1) * bpf_core_type_size(struct upid);
	return BPF_CORE_READ(id, nr);
}

static __always_inline void draft_empty(struct draft *d)
{
	d->used = 0;
	__builtin_memset(d->record.lengths, 0, sizeof(d->record.lengths));
}

static __always_inline struct draft *draft_begin(__u32 drafter, struct sandbox *sandbox, __u8 op)
{
	struct draft *d = bpf_map_lookup_elem(&drafts, &drafter);
	if (!d)
		return NULL;
	struct task_struct *leader = bpf_get_current_task_btf()->group_leader;
	d->used = 0;
	d->sandbox = *sandbox;
	d->record = (struct record){
		.slot = sandbox->slot,
		.serial = sandbox->serial,
		.op = op,
		.pid = service_level ? pid_at(leader, service_level) : leader->tgid,
		.process = leader->start_time + leader->self_exec_id,
	};
	return d;
}

/* Where the next size bytes go, or NULL. DATA_MAX has room for any record. */
static __always_inline char *draft_room(struct draft *d, __u32 size)
{
	__u64 used = *(volatile __u32 *)&d->used;
	barrier_var(used);
	return used <= DATA_MAX - size ? &d->data[used] : NULL;
}

static __always_inline void draft_grow(struct draft *d, enum section section, __u32 size)
{
	d->used += size;
	d->record.lengths[section] += size;
}

static __always_inline void put_walk(struct draft *d, enum section section, int end, struct walk *w)
{
	char *room = draft_room(d, WALK_MAX);
	__u64 len = w->len;
	barrier_var(len);
	if (!room || len > WALK_MAX)
		return;
	bpf_probe_read_kernel(room, len, w->text);
	draft_grow(d, section, len);
	d->record.ends[end] = w->end;
}

static __always_inline void put_kernel_string(struct draft *d, enum section section, const char *s)
{
	char *room = draft_room(d, PATH_MAX);
	long n = room ? bpf_probe_read_kernel_str(room, PATH_MAX, s) : 0;
	if (n > 0)
		draft_grow(d, section, n - 1);
}

static __always_inline void put_user_string(struct draft *d, enum section section, __u64 s)
{
	char *room = draft_room(d, PATH_MAX);
	long n = room ? bpf_probe_read_user_str(room, PATH_MAX, (void *)s) : 0;
	if (n > 0)
		draft_grow(d, section, n - 1);
	else
		d->record.flags |= FLAG_UNREADABLE;
}
