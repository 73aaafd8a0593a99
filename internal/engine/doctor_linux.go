package engine

import (
	"context"

	"github.com/tenon-project/tenon/client"
	"github.com/tenon-project/tenon/enforcer"
	"github.com/tenon-project/tenon/internal/kernel"
)

// CheckKernel reports on each feature, after trying user namespaces for real.
func CheckKernel(ctx context.Context, features kernel.Features) []client.Check {
	features.UserNamespacesOff = enforcer.WhyNoNamespaces(ctx)
	var checks []client.Check
	for _, check := range kernel.Report(features) {
		checks = append(checks, client.Check(check))
	}
	return checks
}
