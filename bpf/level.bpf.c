// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only

//go:build ignore

#include "tenon.h"

/*
 * Returns how deeply the caller's pid namespace is nested, which /proc hides
 * inside a container. It is run once by hand, and never attached.
 */
SEC("raw_tp")
int pid_level(void *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	return BPF_CORE_READ(task, thread_pid, level);
}
