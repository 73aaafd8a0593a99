/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* The kernel's types and constants that only the LSM programs read. */
#pragma once

#include "tenon.h"

#define PROT_EXEC 0x4	   /* asm-generic/mman-common.h */
#define AT_BASE 7	   /* linux/auxvec.h */
#define MNT_READONLY 0x40  /* linux/mount.h */
#define S_PRIVATE (1 << 9) /* linux/fs.h */
#define RENAME_EXCHANGE 2  /* linux/fs.h */
#ifndef S_IFCHR
#define S_IFCHR 0020000
#endif

/* The namespace of a mount that no path reaches, from fs/mount.h. */
#define MNT_NS_INTERNAL ((struct mnt_namespace *)-22L)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct net;

struct dentry___lsm {
	struct {
		struct {
			unsigned int sequence;
		} seqcount;
	} d_seq;
};

struct inode___lsm {
	unsigned int i_flags;
};

struct vfsmount___lsm {
	int mnt_flags;
};

struct mm_struct___lsm {
	unsigned long saved_auxv[1];
};

struct vm_area_struct___lsm {
	struct file *vm_file;
};

struct nsproxy___lsm {
	struct net *net_ns;
};

struct sock_common___lsm {
	struct {
		struct net *net;
	} skc_net;
};

struct unix_sock___lsm {
	struct path path;
	struct sock *peer;
};

#pragma clang attribute pop

/* Reads a field that only the declarations above have. */
#define LSM_READ(type, pointer, field)                          \
	({                                                      \
		struct type##___lsm *object = (void *)(pointer); \
		BPF_CORE_READ(object, field);                   \
	})
