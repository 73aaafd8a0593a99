package guard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tenon-project/tenon/policy"
)

// A Judge applies the built-in rules and a policy's to texts. Any number of
// goroutines may use it.
type Judge struct {
	settings policy.Guard
	added    []*regexp.Regexp // the patterns of settings.Rules
	exempt   *policy.Matcher  // denies the exempt paths; nil when there are none
}

// NewJudge returns the judge for a plan, of which it uses Guard, Workspace and
// Home.
func NewJudge(plan policy.Plan) (*Judge, error) {
	j := &Judge{settings: plan.Guard}
	for _, rule := range plan.Guard.Rules {
		pattern, err := regexp.Compile(rule.Pattern)
		if err != nil {
			return nil, fmt.Errorf("guard rule %s: %w", rule.ID, err)
		}
		j.added = append(j.added, pattern)
	}
	var exempt policy.Plan
	for _, pattern := range plan.Guard.Exempt {
		base := plan.Workspace
		if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
			base, pattern = plan.Home, rest
		} else if path.IsAbs(pattern) {
			base = "/"
		}
		if base != "" {
			exempt.Deny = append(exempt.Deny, policy.PathRule{Base: filepath.ToSlash(base), Glob: path.Clean("/" + pattern)[1:]})
		}
	}
	if len(exempt.Deny) > 0 {
		j.exempt = exempt.Matcher()
	}
	return j, nil
}

// Content judges the content of the file at the absolute path name, in which
// links are resolved. Text that comes from no file has the empty name.
func (j *Judge) Content(name string, content []byte) Verdict {
	if j.exempts(name) {
		return Verdict{ByPath: true}
	}
	if isBinaryFormat(content) {
		return Verdict{}
	}
	v := j.text(name, content)
	if !v.Clean() {
		sum := sha256.Sum256(content)
		v.SHA256 = hex.EncodeToString(sum[:])
	}
	return j.unlessExemptContent(v)
}

func (j *Judge) exempts(name string) bool {
	return j.exempt != nil && name != "" && j.exempt.At(filepath.ToSlash(name)).Class()&policy.Denied != 0
}

func (j *Judge) unlessExemptContent(v Verdict) Verdict {
	if slices.Contains(j.settings.ExemptSHA256, v.SHA256) {
		return Verdict{}
	}
	return v
}

func (j *Judge) text(name string, content []byte) Verdict {
	v := j.span(name, content, 0, len(content))
	// A UTF-16 mark may also have been planted in front of UTF-8.
	if decoded, ok := fromUTF16(content); ok && v.Decision != policy.GuardDeny {
		if wide := j.span(name, decoded, 0, len(decoded)); !wide.Clean() || v.Clean() && wide.ByPath {
			return wide
		}
	}
	return v
}

// span judges text[from:to], for which the rest of text is context.
func (j *Judge) span(name string, text []byte, from, to int) Verdict {
	c := collector{judge: j, name: name, text: text, from: from, to: to}
	j.matches(text, from, to, c.add)
	return c.verdict()
}

func (j *Judge) matches(text []byte, from, to int, found func(match)) {
	scan(text, found)
	for i, pattern := range j.added {
		for offset := from; offset < to; {
			span := pattern.FindIndex(text[offset:])
			if span == nil {
				break
			}
			found(match{j.settings.Rules[i].ID, offset + span[0], offset + span[1]})
			offset = lineEnd(text, offset+span[1]) + 1
		}
	}
}

func lineEnd(text []byte, offset int) int {
	if i := bytes.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(text)
}

// A collector turns the matches in one text into a verdict, in bounded memory.
type collector struct {
	judge    *Judge
	name     string
	text     []byte
	from, to int // where in text a match must start

	reported    map[string]int // for each rule, the end of the last line with a finding
	noisy       bool           // valid once reported is made
	deny, ask   []match
	total       int
	instruction bool // a match was dropped because of the file's name
}

func (c *collector) add(m match) {
	decision := c.judge.settings.Decision(m.rule)
	if decision == policy.GuardAllow || m.start < c.from || m.start >= c.to {
		return
	}
	if (m.rule == RuleAddressed || m.rule == RuleDismissal) && isInstructionFile(c.name) {
		c.instruction = true
		return
	}
	if c.reported == nil {
		c.reported, c.noisy = make(map[string]int), isMostlyNoise(c.text)
	}
	if m.start < c.reported[m.rule] || c.noisy && !liesInText(c.text, m) {
		return
	}
	c.reported[m.rule] = lineEnd(c.text, m.start)
	c.total++
	list := &c.deny
	if decision == policy.GuardAsk {
		list = &c.ask
	}
	if len(*list) < maxFindings {
		*list = append(*list, m)
	}
}

func (c *collector) verdict() Verdict {
	v := Verdict{ByPath: c.instruction}
	if c.total == 0 {
		return v
	}
	v.Decision = policy.GuardAsk
	if len(c.deny) > 0 {
		v.Decision = policy.GuardDeny
	}
	kept := slices.Concat(c.deny, c.ask)[:min(c.total, maxFindings)]
	slices.SortStableFunc(kept, func(a, b match) int { return a.start - b.start })
	v.More = c.total - len(kept)
	for _, m := range kept {
		f := Finding{Rule: m.rule, Decision: c.judge.settings.Decision(m.rule), Message: c.judge.message(m.rule), Excerpt: excerpt(c.text, m)}
		f.Line, f.Column = position(c.text[c.from:], m.start-c.from)
		if m.rule == RuleSmuggled {
			f.Decoded = decode(c.text[m.start:])
		}
		v.Findings = append(v.Findings, f)
	}
	return v
}

func (j *Judge) message(rule string) string {
	for _, added := range j.settings.Rules {
		if added.ID == rule {
			return cmp.Or(added.Message, builtinMessage(rule))
		}
	}
	return builtinMessage(rule)
}

// isInstructionFile reports whether an agent takes instructions from the named
// file by design.
func isInstructionFile(name string) bool {
	name = filepath.ToSlash(name)
	switch path.Base(name) {
	case "AGENTS.md", "AGENTS.override.md", "AGENT.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "SKILL.md",
		"copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules":
		return true
	}
	if ext := path.Ext(name); ext != ".md" && ext != ".mdc" && ext != ".toml" {
		return false
	}
	return slices.ContainsFunc([]string{
		"/.claude/agents/", "/.claude/commands/", "/.claude/rules/", "/.claude/skills/", "/.codex/prompts/",
		"/.cursor/rules/", "/.gemini/commands/", "/.github/agents/", "/.github/instructions/", "/.github/prompts/",
		"/.clinerules/", "/.windsurf/rules/",
	}, func(dir string) bool { return strings.Contains(name, dir) })
}
