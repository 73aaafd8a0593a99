/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* Puts what a finished system call acted on into a draft. */
#pragma once

#include "record.h"

#define PROC_SUPER_MAGIC 0x9fa0
#define TCP_CLOSE 7
#define REFUSED_ARGS 64

static __always_inline __u64 argument(struct draft *d, __u64 position)
{
	barrier_var(position);
	return d->args[position & 7];
}

/* Walks from a descriptor or AT_FDCWD into d->walk, and returns whether it could. */
__noinline int walk_descriptor(struct draft *d, int fd)
{
	if (!d)
		return false;
	if (fd == AT_FDCWD) {
		struct task_struct *task = (void *)bpf_get_current_task();
		struct fs_struct *fs = BPF_CORE_READ(task, fs);
		walk(&d->walk, BPF_CORE_READ(fs, pwd.mnt), BPF_CORE_READ(fs, pwd.dentry));
		return true;
	}
	struct file *file = file_at(fd);
	if (file)
		walk_file(&d->walk, file);
	return file != NULL;
}

static __always_inline int decimal(const char *digits)
{
	int n = 0;
#pragma unroll
	for (int i = 0; i < 8; i++) {
		if (!digits[i] && i > 0)
			return n;
		if (digits[i] < '0' || digits[i] > '9')
			break;
		n = n * 10 + digits[i] - '0';
	}
	return -1;
}

/*
 * The descriptor that a name stands for, or -1. /proc/self/fd/N is the usual
 * way to chmod or link an O_PATH file, and init holds that directory open.
 */
static __always_inline int descriptor_named(struct draft *d, int dir, const char *name)
{
	const char prefix[] = "/proc/self/fd/";
	if (name[0] != '/') {
		if (!(d->record.flags & FLAG_CARRIED))
			return -1;
		struct file *file = file_at(dir);
		return BPF_CORE_READ(file, f_inode, i_sb, s_magic) == PROC_SUPER_MAGIC ? decimal(name) : -1;
	}
#pragma unroll
	for (int i = 1; i < sizeof(prefix) - 1; i++)
		if (name[i] != prefix[i])
			return -1;
	return decimal(name + sizeof(prefix) - 1);
}

static __always_inline void put_asked(struct draft *d, int operand, int fd, __u64 name)
{
	const enum section walk_section = operand ? SECTION_TARGET_WALK : SECTION_WALK;
	char start[24] = {};
	if (name)
		bpf_probe_read_user_str(start, sizeof(start), (void *)name);

	bool relative = start[0] != '/';
	if (operand && d->record.op == OP_SYMLINK) {
		relative = false; /* its target is only text */
	} else if (!d->record.result) {
		int named = descriptor_named(d, fd, start);
		if (named >= 0 && walk_descriptor(d, named)) {
			put_walk(d, walk_section, operand, &d->walk);
			return;
		}
	}
	if (relative && walk_descriptor(d, fd))
		put_walk(d, walk_section, operand, &d->walk);
	else if (relative)
		d->record.flags |= FLAG_UNREADABLE;
	if (name)
		put_user_string(d, walk_section + 1, name);
}

/* Puts an operand as the call named it: a directory, and a name under it. */
__noinline int put_asked_path(struct draft *d, int fd, __u64 name)
{
	if (d)
		put_asked(d, 0, fd, name);
	return 0;
}

__noinline int put_asked_target(struct draft *d, int fd, __u64 name)
{
	if (d)
		put_asked(d, 1, fd, name);
	return 0;
}

static __always_inline void put_operands(struct draft *d, struct call *call, struct sighting *seen)
{
	__u64 name = call->name[0] ? argument(d, call->name[0]) : 0;
	__u64 target = call->name[1] ? argument(d, call->name[1]) : 0;
	if (!seen || !seen->operands) {
		put_asked_path(d, argument(d, call->dir[0]), name);
		if (target)
			put_asked_target(d, argument(d, call->dir[1]), target);
		return;
	}
	d->record.flags |= FLAG_RESOLVED;
	put_walk(d, SECTION_WALK, 0, &seen->walks[0]);
	if (d->record.result && name)
		put_user_string(d, SECTION_NAME, name);
	if (seen->operands == 2)
		put_walk(d, SECTION_TARGET_WALK, 1, &seen->walks[1]);
	if (d->record.result && target)
		put_user_string(d, SECTION_TARGET_NAME, target);
}

static __always_inline __u8 flags_of_mode(__u32 mode)
{
	return (mode & FMODE_READ ? FLAG_READ : 0) | (mode & FMODE_WRITE ? FLAG_WRITE : 0) |
	       (mode & FMODE_CREATED ? FLAG_CREATE : 0);
}

static __always_inline void put_open(struct draft *d, struct call *call, struct sighting *seen, long fd)
{
	struct record *r = &d->record;
	__u64 asked = call->detail ? argument(d, call->detail) : O_CREAT | O_TRUNC | 1; /* creat */
	if (call->indirect)
		bpf_probe_read_user(&asked, sizeof(asked), (void *)asked);
	if (asked & O_PATH)
		asked = O_PATH;
	if (asked & O_TRUNC)
		r->flags |= FLAG_WRITE;

	if (fd >= 0 && seen && seen->opened) {
		r->flags |= flags_of_mode(seen->mode) | FLAG_RESOLVED;
		r->object = seen->inode;
		put_walk(d, SECTION_WALK, 0, &seen->walks[0]);
		return;
	}
	struct file *file = fd >= 0 ? file_at(fd) : NULL;
	if (file) {
		r->flags |= flags_of_mode(BPF_CORE_READ(file, f_mode)) | FLAG_RESOLVED;
		r->object = BPF_CORE_READ(file, f_inode, i_ino);
		walk_file(&d->walk, file);
		put_walk(d, SECTION_WALK, 0, &d->walk);
		return;
	}
	/* Refused, or closed already by another thread. */
	if (asked != O_PATH)
		r->flags |= flags_of_mode((asked + 1) & O_ACCMODE);
	if (asked & O_CREAT && fd < 0)
		r->flags |= FLAG_CREATE;
	put_operands(d, call, seen);
}

/* Appends one argument of a refused exec, and returns whether more may follow. */
__noinline int put_argument(struct draft *d, __u64 at)
{
	const __u32 longest = 1024;
	__u64 arg = 0;
	if (!d || bpf_probe_read_user(&arg, sizeof(arg), (void *)at) || !arg)
		return false;
	char *room = draft_room(d, longest);
	long n = room ? bpf_probe_read_user_str(room, longest, (void *)arg) : 0;
	if (n <= 0 || n == longest || d->record.lengths[SECTION_EXTRA] > ARGS_CHUNK) {
		d->record.flags |= FLAG_ARGS_CUT;
		return false;
	}
	draft_grow(d, SECTION_EXTRA, n);
	return true;
}

__noinline int put_arguments(struct draft *d, __u64 argv)
{
	if (!d)
		return 0;
	for (int i = 0; i < REFUSED_ARGS; i++)
		if (!put_argument(d, argv + i * sizeof(__u64)))
			return 0;
	d->record.flags |= FLAG_ARGS_CUT;
	return 0;
}

/* Puts a socket address, and the directory that a relative one starts from. */
static __always_inline bool put_address(struct draft *d, struct call *call, struct sighting *seen)
{
	struct {
		__u64 address, len;
	} asked = { argument(d, call->detail), argument(d, call->detail + 1) };
	if (call->indirect) /* struct msghdr */
		bpf_probe_read_user(&asked, sizeof(asked), (void *)asked.address);

	__u8 address[SOCKADDR_MAX + 2] __attribute__((aligned(8))) = {};
	bool copied = seen && seen->address_len;
	__u64 len = copied ? seen->address_len : (__u32)asked.len;
	if (len > SOCKADDR_MAX)
		len = SOCKADDR_MAX;
	barrier_var(len);
	if (len > SOCKADDR_MAX || len < 3 || !asked.address)
		return false;
	if (copied)
		bpf_probe_read_kernel(address, len, seen->address);
	else if (bpf_probe_read_user(address, len, (void *)asked.address))
		d->record.flags |= FLAG_UNREADABLE;

	bool named = *(__u16 *)address == AF_UNIX && address[2];
	if (d->record.op == OP_BIND && !named)
		return false; /* it makes no file */
	if (named && address[2] != '/' && walk_descriptor(d, AT_FDCWD))
		put_walk(d, SECTION_WALK, 0, &d->walk);
	char *room = draft_room(d, SOCKADDR_MAX);
	if (!room)
		return false;
	bpf_probe_read_kernel(room, len, address);
	draft_grow(d, SECTION_EXTRA, len);
	return true;
}

/* Over loopback, a refusal has come back before a non-blocking connect returns. */
static __always_inline int outcome_of_connect(int fd)
{
	struct file *file = file_at(fd);
	struct socket *socket = BPF_CORE_READ(file, private_data);
	struct sock *sk = BPF_CORE_READ(socket, sk);
	return BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_CLOSE ? -ECONNREFUSED : 0;
}
