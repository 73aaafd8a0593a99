/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* What all of Tenon's programs share. Include it once in each object. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

/* The kernel lends its tracing helpers only to programs under the GPL. */
char LICENSE[] SEC("license") = "GPL";

/* How deeply the service's own pid namespace is nested: 0 on a host. */
const volatile __u32 service_level = 0;

/* A thread's id in the pid namespace at level, or 0 if it has none there. */
static __always_inline __u32 pid_at(struct task_struct *task, __u32 level)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	if (level > BPF_CORE_READ(pid, level))
		return 0;
	struct upid *id = (void *)pid + bpf_core_field_offset(pid->numbers) +
			  level * bpf_core_type_size(struct upid);
	return BPF_CORE_READ(id, nr);
}

/*
 * Whether a sandbox's task is a thread of its init. The level is fixed, so the
 * first process of a namespace nested deeper does not pass for init.
 */
static __always_inline bool is_sandbox_init(struct task_struct *task)
{
	return pid_at(BPF_CORE_READ(task, group_leader), service_level + 1) == 1;
}

/* The mount that holds a vfsmount. Read its fields with BPF_CORE_READ. */
static __always_inline struct mount *mount_of(struct vfsmount *mnt)
{
	return (void *)mnt - bpf_core_field_offset(((struct mount *)0)->mnt);
}
