package policy

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A GuardMode says what the kernel does when a sandbox opens a workspace file
// in which the read guard finds something.
type GuardMode string

// The modes, weakest first. The empty mode is [GuardObserve].
const (
	GuardObserve GuardMode = "observe" // the finding is recorded
	GuardTaint   GuardMode = "taint"   // the sandbox first loses its network and secrets
	GuardEnforce GuardMode = "enforce" // the open fails, or waits for the owner
)

func (m GuardMode) strength() int {
	return slices.Index([]GuardMode{GuardObserve, GuardTaint, GuardEnforce}, cmp.Or(m, GuardObserve))
}

// A GuardDecision is what a finding leads to.
type GuardDecision string

// The decisions, weakest first.
const (
	GuardAllow GuardDecision = "allow" // the rule is switched off
	GuardAsk   GuardDecision = "ask"
	GuardDeny  GuardDecision = "deny"
)

func (d GuardDecision) strength() int {
	return slices.Index([]GuardDecision{GuardAllow, GuardAsk, GuardDeny}, d)
}

// Guard holds the read guard's settings. The zero value observes, with the
// built-in rules.
type Guard struct {
	Mode  GuardMode   `json:"mode,omitempty"`
	Rules []GuardRule `json:"rules,omitempty"`
	// Decisions replaces the decisions of the rules that it names.
	Decisions map[string]GuardDecision `json:"decisions,omitempty"`
	// Exempt lists patterns of paths that are not screened: absolute, under
	// "~/", or relative to the workspace.
	Exempt []string `json:"exempt,omitempty"`
	// ExemptSHA256 lists contents that are not screened, in lower-case hex.
	ExemptSHA256 []string `json:"exempt_sha256,omitempty"`
}

// A GuardRule is a rule that a policy adds to the built-in ones.
type GuardRule struct {
	ID string `json:"id" toml:"id,omitempty"`
	// Pattern is a regular expression in the syntax of package regexp.
	Pattern string `json:"pattern" toml:"pattern,omitempty"`
	// Decision is [GuardAsk] when empty.
	Decision GuardDecision `json:"decision,omitempty" toml:"decision,omitempty"`
	Message  string        `json:"message,omitempty" toml:"message,omitempty"`
}

// Decision returns what a finding of the named rule leads to, or "" when there
// is no such rule.
func (g Guard) Decision(rule string) GuardDecision {
	if d, ok := g.Decisions[rule]; ok {
		return d
	}
	switch rule {
	case "AI-001", "AI-002", "AI-003":
		return GuardDeny
	case "AI-004", "AI-005":
		return GuardAsk
	}
	for _, r := range g.Rules {
		if r.ID == rule {
			return cmp.Or(r.Decision, GuardAsk)
		}
	}
	return ""
}

// narrow adds by's rules and whatever it makes stricter. It takes none of by's
// exemptions.
func (g Guard) narrow(by Guard) Guard {
	if by.Mode.strength() > g.Mode.strength() {
		g.Mode = by.Mode
	}
	g.Rules = slices.Concat(g.Rules, by.Rules) // under one id, g's decision comes first
	asked := make(map[string]GuardDecision)
	for _, r := range by.Rules {
		asked[r.ID] = by.Decision(r.ID)
	}
	maps.Copy(asked, by.Decisions)
	stricter := make(map[string]GuardDecision)
	maps.Copy(stricter, g.Decisions)
	for id, d := range asked {
		if now := g.Decision(id); now != "" && d.strength() > now.strength() {
			stricter[id] = d
		}
	}
	if len(stricter) > 0 {
		g.Decisions = stricter
	}
	return g
}

func (g Guard) describe() []string {
	lines := []string{"mode " + string(cmp.Or(g.Mode, GuardObserve))}
	for _, r := range g.Rules {
		lines = append(lines, fmt.Sprintf("rule %s finds %q: %s", r.ID, r.Pattern, g.Decision(r.ID)))
	}
	for _, id := range slices.Sorted(maps.Keys(g.Decisions)) {
		lines = append(lines, fmt.Sprintf("rule %s: %s", id, g.Decisions[id]))
	}
	for _, pattern := range g.Exempt {
		lines = append(lines, "exempt "+pattern)
	}
	for _, sum := range g.ExemptSHA256 {
		lines = append(lines, "exempt the content with SHA-256 "+sum)
	}
	return lines
}

// guardTable is [agents.NAME.guard].
type guardTable struct {
	Mode         GuardMode                `toml:"mode,omitempty"`
	Rules        []GuardRule              `toml:"rules,omitempty"`
	Decisions    map[string]GuardDecision `toml:"decisions,omitempty"`
	Exempt       []string                 `toml:"exempt,omitempty"`
	ExemptSHA256 []string                 `toml:"exempt_sha256,omitempty"`
}

func (t guardTable) validate() error {
	if t.Mode.strength() < 0 {
		return fmt.Errorf("unknown mode %q\nhint: the modes are observe, taint and enforce", t.Mode)
	}
	for i, r := range t.Rules {
		if err := r.validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(t.Rules[:i], func(earlier GuardRule) bool { return earlier.ID == r.ID }) {
			return fmt.Errorf("two rules have the id %q", r.ID)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(t.Decisions)) {
		if (Guard{Rules: t.Rules}).Decision(id) == "" {
			return fmt.Errorf("decisions: there is no rule %q\nhint: name AI-001 to AI-005, or a rule of this table; to change an inherited rule, give it again under its id", id)
		}
		if err := t.Decisions[id].validate(); err != nil {
			return err
		}
	}
	for _, pattern := range t.Exempt {
		parts := strings.Split(pattern, "/")
		partial := slices.ContainsFunc(parts, func(p string) bool { return p != "**" && strings.Contains(p, "**") })
		if pattern == "" || partial || slices.Contains(parts, "..") || strings.ContainsAny(pattern, "\x00[{") {
			return fmt.Errorf("exempt: %q is not a pattern\nhint: use *, ? and a whole component **, with no .., brackets or braces", pattern)
		}
	}
	for _, sum := range t.ExemptSHA256 {
		if raw, err := hex.DecodeString(sum); err != nil || len(raw) != 32 {
			return fmt.Errorf("exempt_sha256: %q is not a SHA-256 hash\nhint: give the 64 digits that sha256sum prints", sum)
		}
	}
	return nil
}

func (d GuardDecision) validate() error {
	if d.strength() < 0 {
		return fmt.Errorf("unknown decision %q\nhint: the decisions are deny, ask and allow", d)
	}
	return nil
}

func (r GuardRule) validate() error {
	const idBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if r.ID == "" || len(r.ID) > 32 || strings.Trim(r.ID, idBytes) != "" || strings.HasPrefix(strings.ToUpper(r.ID), "AI-") {
		return fmt.Errorf("%q is not a rule id\nhint: use up to 32 letters, digits, dots and dashes, such as CORP-001; AI- is kept for the built-in rules", r.ID)
	}
	pattern, err := regexp.Compile(r.Pattern)
	if err != nil {
		return fmt.Errorf("rule %q: %w", r.ID, err)
	}
	if pattern.MatchString("") {
		return fmt.Errorf("rule %q: its pattern matches the empty text, and so every file", r.ID)
	}
	return cmp.Or(r.Decision, GuardAsk).validate()
}

// merge lets a child's mode, decisions and rules replace the parent's of the
// same name. Exemptions add up.
func (t guardTable) merge(child guardTable) guardTable {
	merged := guardTable{
		Mode:         cmp.Or(child.Mode, t.Mode),
		Rules:        slices.Clone(t.Rules),
		Decisions:    maps.Clone(t.Decisions),
		Exempt:       slices.Concat(t.Exempt, child.Exempt),
		ExemptSHA256: slices.Concat(t.ExemptSHA256, child.ExemptSHA256),
	}
	for _, r := range child.Rules {
		merged.Rules = append(slices.DeleteFunc(merged.Rules, func(old GuardRule) bool { return old.ID == r.ID }), r)
		delete(merged.Decisions, r.ID)
	}
	if merged.Decisions == nil {
		merged.Decisions = maps.Clone(child.Decisions)
	} else {
		maps.Copy(merged.Decisions, child.Decisions)
	}
	return merged
}

func (t guardTable) plan() Guard {
	g := Guard(guardTable{}.merge(t))
	for i, sum := range g.ExemptSHA256 {
		g.ExemptSHA256[i] = strings.ToLower(sum)
	}
	return g
}
