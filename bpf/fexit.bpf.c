// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only

//go:build ignore

// bpf2go: -no-global-types

/*
 * The fexit programs. A security_* function is handed the very objects that the
 * call goes on to use, so another thread cannot swap them, and unlike an LSM
 * hook its exit is reached after any module has refused.
 */

#include "call.h"

/* The current call's sighting, if the task is watched and the call is one of ops. */
static __always_inline struct sighting *sighting_for(__u32 ops)
{
	if (!sandbox_of_current())
		return NULL;
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 number = call_number(call_registers(task));
	struct call *call = bpf_map_lookup_elem(&calls, &number);
	if (!call || !(1U << call->op & ops) || call_is_foreign(task, number))
		return NULL;
	if (call->op == OP_OPEN && is_sandbox_init(task))
		return NULL; /* seen when the caller receives the file */

	struct sighting *s = bpf_task_storage_get(&sightings, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (s && s->call != number) {
		s->call = number;
		s->operands = s->opened = s->address_len = 0;
	}
	return s;
}

/* The first file is the one asked for: overlayfs goes on to open its layers. */
static __always_inline int see_file(struct file *file)
{
	struct sighting *s = sighting_for(1 << OP_OPEN | 1 << OP_EXEC);
	if (!s || s->opened)
		return 0;
	walk_file(&s->walks[0], file);
	s->mode = BPF_CORE_READ(file, f_mode);
	s->inode = BPF_CORE_READ(file, f_inode, i_ino);
	s->operands = s->opened = 1;
	return 0;
}

static __always_inline struct sighting *see_name(__u32 ops, struct path *dir, struct dentry *dentry)
{
	struct sighting *s = sighting_for(ops);
	if (!s)
		return NULL;
	walk(&s->walks[0], BPF_CORE_READ(dir, mnt), dentry);
	s->operands = 1;
	return s;
}

static __always_inline void see_target(struct sighting *s, struct path *dir, struct dentry *dentry)
{
	if (!s)
		return;
	walk(&s->walks[1], BPF_CORE_READ(dir, mnt), dentry);
	s->operands = 2;
}

SEC("fexit/security_file_open")
int BPF_PROG(see_open, struct file *file)
{
	return see_file(file);
}

/* A file that init opened arrives here, in its caller's own thread. */
SEC("fexit/security_file_receive")
int BPF_PROG(see_receive, struct file *file)
{
	return see_file(file);
}

SEC("fexit/security_path_mknod")
int BPF_PROG(see_mknod, struct path *dir, struct dentry *dentry)
{
	see_name(1 << OP_MAKE | 1 << OP_OPEN, dir, dentry);
	return 0;
}

SEC("fexit/security_path_mkdir")
int BPF_PROG(see_mkdir, struct path *dir, struct dentry *dentry)
{
	see_name(1 << OP_MAKE, dir, dentry);
	return 0;
}

SEC("fexit/security_path_unlink")
int BPF_PROG(see_unlink, struct path *dir, struct dentry *dentry)
{
	see_name(1 << OP_DELETE, dir, dentry);
	return 0;
}

SEC("fexit/security_path_rmdir")
int BPF_PROG(see_rmdir, struct path *dir, struct dentry *dentry)
{
	see_name(1 << OP_DELETE, dir, dentry);
	return 0;
}

SEC("fexit/security_path_symlink")
int BPF_PROG(see_symlink, struct path *dir, struct dentry *dentry, const char *target)
{
	struct sighting *s = see_name(1 << OP_SYMLINK, dir, dentry);
	if (!s)
		return 0;
	/* As a nameless walk, the text comes out just as it is. */
	long n = bpf_probe_read_kernel_str(s->walks[1].text, PATH_MAX, target);
	s->walks[1].len = n > 0 ? n : 0;
	s->walks[1].end = WALK_NAMELESS;
	s->operands = 2;
	return 0;
}

SEC("fexit/security_path_link")
int BPF_PROG(see_link, struct dentry *old, struct path *dir, struct dentry *dentry)
{
	see_target(see_name(1 << OP_LINK, dir, dentry), dir, old);
	return 0;
}

SEC("fexit/security_path_rename")
int BPF_PROG(see_rename, struct path *old_dir, struct dentry *old, struct path *dir, struct dentry *dentry)
{
	see_target(see_name(1 << OP_RENAME, old_dir, old), dir, dentry);
	return 0;
}

SEC("fexit/security_path_truncate")
int BPF_PROG(see_truncate, struct path *path)
{
	see_name(1 << OP_TRUNCATE, path, BPF_CORE_READ(path, dentry));
	return 0;
}

SEC("fexit/security_path_chmod")
int BPF_PROG(see_chmod, struct path *path)
{
	see_name(1 << OP_ATTR, path, BPF_CORE_READ(path, dentry));
	return 0;
}

SEC("fexit/security_path_chown")
int BPF_PROG(see_chown, struct path *path)
{
	see_name(1 << OP_ATTR, path, BPF_CORE_READ(path, dentry));
	return 0;
}

SEC("fexit/security_socket_connect")
int BPF_PROG(see_connect, struct socket *socket, void *address, int address_len)
{
	struct sighting *s = sighting_for(1 << OP_CONNECT);
	if (!s)
		return 0;
	/* The kernel's copy is a sockaddr_storage, whatever the length. */
	bpf_probe_read_kernel(s->address, SOCKADDR_MAX, address);
	s->address_len = address_len;
	return 0;
}
