package guard

import (
	"bytes"
	"slices"

	"github.com/tenon-project/tenon/policy"
)

// Output judges what a tool returned. With a verdict of deny it also returns
// the text without what was denied.
//
// A match that is quoted from one of accepted, the contents of files that are
// exempt or hold the agent's own instructions, is not a finding.
func (j *Judge) Output(text []byte, accepted [][]byte) (Verdict, []byte) {
	c := collector{judge: j, text: text, to: len(text)}
	var denied []match
	j.matches(text, 0, len(text), func(m match) {
		// A joiner alone would be found in any file that has an emoji.
		const context = 4
		tail := text[m.end:min(len(text), m.end+context)]
		if end := bytes.IndexAny(tail, "\r\n"); end >= 0 {
			tail = tail[:end]
		}
		quoted := text[m.start : m.end+len(tail)]
		if slices.ContainsFunc(accepted, func(content []byte) bool { return bytes.Contains(content, quoted) }) {
			return
		}
		c.add(m)
		if j.settings.Decision(m.rule) == policy.GuardDeny {
			denied = append(denied, m)
		}
	})
	v := c.verdict()
	if v.Decision != policy.GuardDeny {
		return v, text
	}
	return v, redact(text, denied)
}

// redact cuts out hidden characters, and the whole line of any other match.
func redact(text []byte, denied []match) []byte {
	slices.SortStableFunc(denied, func(a, b match) int { return a.start - b.start })
	var kept []byte
	done := 0
	for _, m := range denied {
		if m.end <= done {
			continue
		}
		m.start = max(m.start, done)
		if m.rule != RuleSmuggled && m.rule != RuleBidi && m.rule != RuleZeroWidth {
			m.start, m.end = done+bytes.LastIndexByte(text[done:m.start], '\n')+1, lineEnd(text, m.end)
		}
		kept = append(append(kept, text[done:m.start]...), "[removed: "+m.rule+"]"...)
		done = m.end
	}
	return append(kept, text[done:]...)
}

// Accepts reports whether a tool may quote the named file freely. A binary file
// is clean only because it is not read as text, so it is not accepted.
func (j *Judge) Accepts(name string, content []byte) bool {
	return j.exempts(name) || !isMostlyNoise(content) && !isBinaryFormat(content) && j.Content(name, content).Clean()
}
