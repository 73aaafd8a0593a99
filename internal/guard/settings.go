package guard

import (
	"encoding/json"
	"fmt"

	"github.com/tenon-project/tenon/policy"
)

// SettingsPath is where a sandbox finds the guard's part of its plan, so that
// the hook obeys the policy with no service to ask.
const SettingsPath = "/run/tenon/guard.json"

const settingsVersion = 1

type settingsFile struct {
	Version   int          `json:"version"`
	Workspace string       `json:"workspace"`
	Home      string       `json:"home"`
	Guard     policy.Guard `json:"guard"`
}

// Settings returns the content of [SettingsPath] for a sandbox.
func Settings(plan policy.Plan) []byte {
	data, _ := json.Marshal(settingsFile{settingsVersion, plan.Workspace, plan.Home, plan.Guard}) // strings always encode
	return data
}

// ParseSettings returns as much of a plan as [NewJudge] needs.
func ParseSettings(data []byte) (policy.Plan, error) {
	var file settingsFile
	if err := json.Unmarshal(data, &file); err != nil {
		return policy.Plan{}, fmt.Errorf("read the guard's settings: %w", err)
	}
	if file.Version != settingsVersion {
		return policy.Plan{}, fmt.Errorf("the guard's settings have version %d, and this tenon reads version %d\nhint: use the same release of Tenon inside and outside the sandbox", file.Version, settingsVersion)
	}
	return policy.Plan{Workspace: file.Workspace, Home: file.Home, Guard: file.Guard}, nil
}
