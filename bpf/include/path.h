/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/*
 * The path of a kernel object, as the current task sees it. bpf_d_path is not
 * offered to tracepoints, so this walks the dentries and mounts itself.
 */
#pragma once

#include "tenon.h"

#define WALK_MAX (PATH_MAX + NAME_MAX + 1)

enum walk_end {
	WALK_ROOT, /* the top was reached */
	WALK_CUT, /* longer than PATH_MAX: the outer components are missing */
	WALK_NAMELESS, /* a pipe, memfd or the like: the text is its one name */
};

/*
 * A walk in progress. The text holds the components from the innermost out,
 * each followed by a slash: turning it round is cheaper in user space.
 */
struct walk {
	struct vfsmount *mnt;
	struct dentry *dentry, *mount_root;
	struct vfsmount *root_mnt;
	struct dentry *root;
	__u32 len;
	__u32 end;
	char text[WALK_MAX];
};

static __always_inline bool walk_append(struct walk *w, const void *name)
{
	__u64 len = w->len;
	if (len >= PATH_MAX)
		return false;
	long n = bpf_probe_read_kernel_str(&w->text[len], NAME_MAX + 1, name);
	if (n <= 0 || n > NAME_MAX + 1)
		return false;
	w->text[len + n - 1] = '/';
	w->len = len + n;
	return true;
}

/*
 * Moves up by one directory or one mount, and returns whether to go on. The
 * verifier checks a global function once, however often it is called, which
 * lets a long loop load on kernels without bpf_loop.
 */
__noinline int walk_step(struct walk *w)
{
	if (!w)
		return false;
	struct dentry *dentry = w->dentry;
	if (dentry == w->root && w->mnt == w->root_mnt) {
		w->end = WALK_ROOT;
		return false;
	}
	if (dentry == w->mount_root) {
		struct mount *mount = mount_of(w->mnt);
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);
		if (parent == mount) {
			w->end = WALK_ROOT;
			return false;
		}
		w->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
		w->mnt = &parent->mnt;
		w->mount_root = BPF_CORE_READ(parent, mnt.mnt_root);
		return true;
	}

	struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
	if (parent == dentry && w->len)
		return false; /* moved out from under its mount */
	if (!walk_append(w, BPF_CORE_READ(dentry, d_name.name)))
		return false;
	if (parent != dentry) {
		w->dentry = parent;
		return true;
	}
	if (w->len == 1) {
		w->len = 0;
		walk_append(w, BPF_CORE_READ(dentry, d_sb, s_type, name));
	}
	w->end = WALK_NAMELESS;
	return false;
}

__noinline int walk_steps(struct walk *w)
{
	for (int i = 0; i < 48; i++)
		if (!walk_step(w))
			return false;
	return true;
}

/* Walks from w->mnt and w->dentry. 48 × 48 steps cover any path that fits. */
__noinline int walk_all(struct walk *w)
{
	if (!w)
		return 0;
	struct fs_struct *fs = bpf_get_current_task_btf()->fs;
	struct vfsmount *mnt = w->mnt;
	w->root = fs->root.dentry;
	w->root_mnt = fs->root.mnt;
	w->mount_root = BPF_CORE_READ(mnt, mnt_root);
	w->len = 0;
	w->end = WALK_CUT;
	for (int i = 0; i < 48; i++)
		if (!walk_steps(w))
			break;
	return 0;
}

static __always_inline void walk(struct walk *w, struct vfsmount *mnt, struct dentry *dentry)
{
	w->mnt = mnt;
	w->dentry = dentry;
	walk_all(w);
}

static __always_inline void walk_file(struct walk *w, struct file *file)
{
	/* A walk starts with the two fields of a struct path. */
	bpf_core_read(w, 2 * sizeof(void *), &file->f_path);
	walk_all(w);
}

/* The file that the current task has open as fd, or NULL. */
static __always_inline struct file *file_at(__u32 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
	struct file *file = NULL;
	if (fd < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}
