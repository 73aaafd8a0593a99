// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only

//go:build ignore

// bpf2go: -no-global-types -type sandbox -type call -type tally -type alarm -type record
// bpf2go: -type op -type flag -type section -type walk_end

/* The raw tracepoint programs, which make every record. */

#include "deliver.h"

#define RENAME_EXCHANGE 2
#define SIGNAL_GROUP_EXIT 4
#define TCP_CLOSE 7
#define ARGS_CHUNKS 16
#define REFUSED_ARGS 64

/* The upper half of the sixth argument of a call that init makes for another. */
const volatile __u32 caller_tag = 0;

/* Set by the loader once the fexit programs are attached. */
bool sightings_made = false;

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

/* N, if name is /proc/self/fd/N: the usual way to chmod or link an O_PATH file. */
static __always_inline int descriptor_named(const char *name)
{
	const char prefix[] = "/proc/self/fd/";
	const int start = sizeof(prefix) - 1;
#pragma unroll
	for (int i = 0; i < start; i++)
		if (name[i] != prefix[i])
			return -1;
	int fd = 0;
#pragma unroll
	for (int i = start; i < start + 8; i++) {
		if (!name[i] && i > start)
			return fd;
		if (name[i] < '0' || name[i] > '9')
			break;
		fd = fd * 10 + name[i] - '0';
	}
	return -1;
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
	} else if (!relative && !d->record.result) {
		int named = descriptor_named(start);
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

static __always_inline bool worth_recording(__u8 op, long ret)
{
	if (op == OP_FOREIGN)
		return true;
	if (ret >= 0)
		return op < OP_EXEC;
	if (ret == -EACCES || ret == -EPERM)
		return true;
	switch (op) {
	case OP_GUARDED:
		return ret == -ENOSYS || ret == -EAFNOSUPPORT;
	case OP_CONNECT:
		if (ret == -EINPROGRESS)
			return true;
		/* fall through */
	case OP_SEND:
		return ret == -ENOENT || ret == -ENETUNREACH || ret == -ECONNREFUSED;
	default:
		return ret == -ENOENT || ret == -EROFS || ret == -EXDEV || ret == -EBUSY;
	}
}

/* Completes a draft that has its call, result and arguments, and delivers it. */
static __always_inline void record_call(struct draft *d, struct call *call, struct sighting *seen, long ret)
{
	struct record *r = &d->record;
	/* A change that went through is never folded: the order of changes is a fact. */
	bool folds = r->result != 0;
	switch (call->op) {
	case OP_OPEN:
		put_open(d, call, seen, ret);
		folds |= !(r->flags & FLAG_CREATE);
		break;
	case OP_CONNECT:
	case OP_SEND:
	case OP_BIND:
		if (ret == -EINPROGRESS)
			r->result = outcome_of_connect(d->args[1]);
		if (!put_address(d, call, seen))
			return;
		folds |= call->op != OP_BIND;
		break;
	case OP_GUARDED:
		if (call->detail)
			r->object = (__u32)argument(d, call->detail);
		break;
	case OP_FOREIGN:
		folds = true;
		break;
	default:
		put_operands(d, call, seen);
		if (call->op == OP_RENAME && call->detail && argument(d, call->detail) & RENAME_EXCHANGE)
			r->flags |= FLAG_EXCHANGE;
		if (call->op == OP_EXEC)
			put_arguments(d, argument(d, call->detail));
	}
	if (folds)
		deliver_folded(d);
	else
		deliver(d);
}

/*
 * The end of a system call is the one place that sees every refusal: those of
 * Landlock and seccomp, and a path that is not mounted, reach no LSM hook.
 */
SEC("raw_tp/sys_exit")
int on_call(struct bpf_raw_tracepoint_args *ctx)
{
	struct sandbox *sandbox = sandbox_of_current();
	if (!sandbox)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (void *)ctx->args[0];
	long ret = ctx->args[1];
	__u32 number = call_number(regs);

	struct call call = { .op = OP_FOREIGN };
	if (!call_is_foreign(task, number)) {
		struct call *known = bpf_map_lookup_elem(&calls, &number);
		if (!known || !known->op)
			return 0;
		call = *known;
	}
	struct sighting *seen = sightings_made ? bpf_task_storage_get(&sightings, task, NULL, 0) : NULL;
	if (seen) {
		bool current = seen->call == number && ret != -ENOENT;
		seen->call = MAX_CALLS;
		if (!current)
			seen = NULL;
	}
	if (!worth_recording(call.op, ret))
		return 0;

	struct draft *d = draft_begin(DRAFTER_CALL, sandbox, call.op);
	if (!d)
		return 0;
	d->record.call = number;
	d->record.result = ret < 0 ? ret : 0;
	d->args[0] = AT_FDCWD;
	call_arguments(regs, &d->args[1]);
	if (is_sandbox_init(task)) {
		if (ret < 0 || call.op == OP_OPEN || d->args[6] >> 32 != caller_tag)
			return 0;
		d->record.flags = FLAG_CARRIED;
		d->record.thread = d->args[6];
	}
	record_call(d, &call, seen, ret);
	return 0;
}

/* Appends up to a chunk of the new program's arguments, which start at from. */
__noinline int put_chunk(struct draft *d, __u64 from, __u64 len)
{
	if (!d)
		return 0;
	char *room = draft_room(d, ARGS_CHUNK);
	if (len > ARGS_CHUNK)
		len = ARGS_CHUNK;
	barrier_var(len);
	if (room && len <= ARGS_CHUNK && !bpf_probe_read_user(room, len, (void *)from))
		draft_grow(d, SECTION_EXTRA, len);
	else
		d->record.flags |= FLAG_ARGS_CUT;
	return 0;
}

/* By now the arguments lie in the new program's memory, and no thread is left to change them. */
SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
	struct sandbox *sandbox = sandbox_of_current();
	struct task_struct *task = (void *)ctx->args[0];
	if (!sandbox || is_sandbox_init(task))
		return 0;
	struct draft *d = draft_begin(DRAFTER_EXEC, sandbox, OP_ARGS);
	if (!d)
		return 0;

	__u64 from = BPF_CORE_READ(task, mm, arg_start), end = BPF_CORE_READ(task, mm, arg_end);
	for (int i = 1; i < ARGS_CHUNKS && end - from > ARGS_CHUNK; i++) {
		put_chunk(d, from, ARGS_CHUNK);
		if (!output(d))
			d->record.flags |= FLAG_ARGS_CUT;
		draft_empty(d);
		if (d->record.flags & FLAG_ARGS_CUT)
			break;
		from += ARGS_CHUNK;
	}

	d->record.op = OP_EXEC;
	struct linux_binprm *binary = (void *)ctx->args[2];
	const char *script = BPF_CORE_READ(binary, filename);
	if (script != BPF_CORE_READ(binary, interp)) {
		walk_descriptor(d, AT_FDCWD);
		put_walk(d, SECTION_WALK, 0, &d->walk);
		put_kernel_string(d, SECTION_NAME, script);
	}
	if (!(d->record.flags & FLAG_ARGS_CUT))
		put_chunk(d, from, end - from);
	if (end - from > ARGS_CHUNK)
		d->record.flags |= FLAG_ARGS_CUT;
	deliver(d);
	return 0;
}

/*
 * This runs for each thread, after it has left signal->live. Two threads that
 * end together can both see none left; user space drops the second record.
 */
SEC("raw_tp/sched_process_exit")
int on_exit(struct bpf_raw_tracepoint_args *ctx)
{
	struct sandbox *sandbox = sandbox_of_current();
	if (!sandbox)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct signal_struct *signal = task->signal;
	if (signal->live.counter || is_sandbox_init(task))
		return 0;
	struct draft *d = draft_begin(DRAFTER_EXIT, sandbox, OP_EXIT);
	if (!d)
		return 0;
	d->record.result = signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code;
	put_kernel_string(d, SECTION_EXTRA, task->group_leader->comm);
	deliver(d);
	return 0;
}

/* These put the types into the object, for the Go bindings. */
const struct alarm *alarm_type;
const enum op *op_type;
const enum flag *flag_type;
const enum section *section_type;
const enum walk_end *walk_end_type;
