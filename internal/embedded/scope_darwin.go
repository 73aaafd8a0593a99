package embedded

import (
	"context"

	"github.com/tenon-project/tenon/internal/cgroup"
	"github.com/tenon-project/tenon/internal/kernel"
)

// Features returns what a run without the service can use of this host.
func Features(context.Context) kernel.Features { return kernel.Probe() }

func probe(ctx context.Context) (kernel.Features, *cgroup.Tree) { return Features(ctx), nil }
