package config

import "time"

// Sandboxes holds the service's bounds on running sandboxes.
type Sandboxes struct {
	// PerPrincipal is how many one principal may run at once. Further requests
	// wait their turn. Zero means no bound.
	PerPrincipal uint32  `toml:"per_principal"`
	ApprovalSecs *uint32 `toml:"approval_secs"`
}

// ApprovalTime is how long a question waits for its answer.
func (s Sandboxes) ApprovalTime() time.Duration { return seconds(s.ApprovalSecs, 120) }

func (s *Settings) validateSandboxes() error {
	if s.Sandboxes.ApprovalTime() == 0 {
		return faultf(at("sandboxes", "approval_secs"), "a question needs at least a second to be answered")
	}
	profiles := s.AllProfiles()
	for rule, profile := range inOrder(s.Approvers) {
		if _, ok := profiles[profile]; !ok {
			return faultf(at("approvers", rule), "there is no permission profile %q", profile)
		}
	}
	return nil
}
