/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only */

/* What the program that watches tasks outside every sandbox shares with Go. */
#pragma once

#include "lsm_walk.h"

/* Whether a compulsory program is refused outside a sandbox, or only reported. */
const volatile bool compulsory_refuses = false;

struct stray {
	__u32 pid, uid;
	__u8 path[PATH_MAX]; /* as it was passed to execve */
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 19);
} strays SEC(".maps");

/* How many strays found the ring full. */
__u64 strays_lost = 0;

static __always_inline void report_stray(struct linux_binprm *program)
{
	struct stray *stray = bpf_ringbuf_reserve(&strays, sizeof(*stray), 0);
	if (!stray) {
		__sync_fetch_and_add(&strays_lost, 1);
		return;
	}
	struct task_struct *task = (void *)bpf_get_current_task();
	stray->pid = pid_at(BPF_CORE_READ(task, group_leader), service_level);
	stray->uid = bpf_get_current_uid_gid();
	bpf_probe_read_kernel_str(stray->path, sizeof(stray->path), BPF_CORE_READ(program, filename));
	bpf_ringbuf_submit(stray, 0);
}
