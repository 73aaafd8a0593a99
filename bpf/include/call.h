/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* Who is watched and what their system calls mean: shared by both sources. */
#pragma once

#include "path.h"

#define MAX_SANDBOXES 8192
#define MAX_CALLS 1024
#define SOCKADDR_MAX 110 /* sizeof(struct sockaddr_un) */

struct sandbox {
	__u32 slot; /* its tally; reused, unlike serial */
	__u32 serial;
	__u32 blocks; /* it must wait rather than lose an event */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_SANDBOXES);
	__type(key, __u64); /* cgroup id */
	__type(value, struct sandbox);
} sandboxes SEC(".maps");

static __always_inline struct sandbox *sandbox_of_current(void)
{
	__u64 cgroup = bpf_get_current_cgroup_id();
	return bpf_map_lookup_elem(&sandboxes, &cgroup);
}

enum op {
	OP_NONE,
	OP_OPEN,
	OP_MAKE, /* mkdir and mknod */
	OP_LINK,
	OP_SYMLINK,
	OP_DELETE,
	OP_RENAME,
	OP_TRUNCATE,
	OP_ATTR,
	OP_CONNECT,
	OP_BIND,
	/* As system calls, the following are recorded only when refused. */
	OP_EXEC,
	OP_LOOKUP, /* stat and its kin */
	OP_SEND,
	OP_GUARDED, /* a call that seccomp may refuse */
	OP_FOREIGN, /* any call of another ABI */
	/* No system calls. */
	OP_EXIT,
	OP_ARGS, /* leading arguments of the process's next OP_EXEC */
};

/*
 * Where a system call keeps its operands, as argument positions counted from
 * one; zero is none. Operand 0 is the event's path and operand 1 its target.
 * The loader fills the table, so that no call's number is written here.
 */
struct call {
	__u8 op;
	__u8 dir[2]; /* a descriptor; without one, the working directory */
	__u8 name[2];
	__u8 detail; /* open's or rename's flags, exec's argv, or a socket address */
	__u8 indirect; /* detail points to a structure that starts with the value */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_CALLS);
	__type(key, __u32);
	__type(value, struct call);
} calls SEC(".maps");

/*
 * What the fexit programs saw during a thread's current system call. They emit
 * nothing: sys_exit makes the one record, and prefers these paths to its own.
 */
struct sighting {
	__u32 call; /* the system call's number */
	__u8 operands; /* how many of the walks are set */
	__u8 opened; /* walks[0] is a file that was opened, with this mode and inode */
	__u16 address_len;
	__u32 mode;
	__u64 inode;
	__u8 address[SOCKADDR_MAX];
	struct walk walks[2];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct sighting);
} sightings SEC(".maps");

/* The verifier knows this pointer's type, so its fields are plain loads. */
static __always_inline struct pt_regs *call_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

#if defined(__TARGET_ARCH_x86)

static __always_inline __u32 call_number(struct pt_regs *regs)
{
	return regs->orig_ax;
}

static __always_inline bool call_is_foreign(struct task_struct *task, __u32 number)
{
	const __u32 ts_compat = 0x2, x32_bit = 0x40000000;
	return (task->thread_info.status & ts_compat) || number >> 30 == x32_bit >> 30;
}

static __always_inline void call_arguments(struct pt_regs *regs, __u64 *args)
{
	args[0] = regs->di;
	args[1] = regs->si;
	args[2] = regs->dx;
	args[3] = regs->r10;
	args[4] = regs->r8;
	args[5] = regs->r9;
}

#elif defined(__TARGET_ARCH_arm64)

static __always_inline __u32 call_number(struct pt_regs *regs)
{
	return regs->syscallno;
}

static __always_inline bool call_is_foreign(struct task_struct *task, __u32 number)
{
	const int tif_32bit = 22;
	return task->thread_info.flags >> tif_32bit & 1;
}

static __always_inline void call_arguments(struct pt_regs *regs, __u64 *args)
{
	args[0] = regs->orig_x0; /* x0 holds the result by now */
	args[1] = regs->regs[1];
	args[2] = regs->regs[2];
	args[3] = regs->regs[3];
	args[4] = regs->regs[4];
	args[5] = regs->regs[5];
}

#endif
