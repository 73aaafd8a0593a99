package policy

import (
	"strings"
	"testing"
)

func TestGuardTableRefusesMistakes(t *testing.T) {
	rule := GuardRule{ID: "CORP-1", Pattern: "curl .*sh"}
	good := guardTable{
		Mode: GuardTaint, Rules: []GuardRule{rule},
		Decisions: map[string]GuardDecision{"AI-003": GuardAsk, "CORP-1": GuardDeny},
		Exempt:    []string{"testdata/", "**/*.po"}, ExemptSHA256: []string{strings.Repeat("AB", 32)},
	}
	if err := good.validate(); err != nil {
		t.Fatal(err)
	}
	if got := good.plan().ExemptSHA256[0]; got != strings.Repeat("ab", 32) {
		t.Errorf("the plan holds the hash as %s", got)
	}
	for want, table := range map[string]guardTable{
		`unknown mode "strict"`:    {Mode: "strict"},
		`no rule "AI-006"`:         {Decisions: map[string]GuardDecision{"AI-006": GuardDeny}},
		`unknown decision "block"`: {Decisions: map[string]GuardDecision{"AI-001": "block"}},
		`two rules`:                {Rules: []GuardRule{rule, rule}},
		`"AI-001" is not a rule`:   {Rules: []GuardRule{{ID: "AI-001", Pattern: "x"}}},
		`missing closing )`:        {Rules: []GuardRule{{ID: "X", Pattern: "(x"}}},
		`matches the empty text`:   {Rules: []GuardRule{{ID: "X", Pattern: "x*"}}},
		`"a**" is not a pattern`:   {Exempt: []string{"a**"}},
		`"../x" is not a pattern`:  {Exempt: []string{"../x"}},
		`"abc" is not a SHA-256`:   {ExemptSHA256: []string{"abc"}},
	} {
		if err := table.validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}

func TestGuardChildReplacesRuleOfSameID(t *testing.T) {
	parent := guardTable{Mode: GuardEnforce, Rules: []GuardRule{{ID: "X", Pattern: "a"}}, Decisions: map[string]GuardDecision{"X": GuardDeny}}
	got := parent.merge(guardTable{Rules: []GuardRule{{ID: "X", Pattern: "b"}}}).plan()
	if got.Mode != GuardEnforce || len(got.Rules) != 1 || got.Rules[0].Pattern != "b" || got.Decision("X") != GuardAsk {
		t.Errorf("merged into %+v", got)
	}
	if parent.Rules[0].Pattern != "a" || parent.Decisions["X"] != GuardDeny {
		t.Errorf("the parent became %+v", parent)
	}
}

func TestGuardNarrowingNeverWeakens(t *testing.T) {
	signed := Guard{Mode: GuardTaint, Rules: []GuardRule{{ID: "X", Pattern: "a", Decision: GuardDeny}}}
	got := signed.narrow(Guard{
		Mode: GuardObserve, Exempt: []string{"**"}, ExemptSHA256: []string{"00"},
		Rules:     []GuardRule{{ID: "X", Pattern: "b", Decision: GuardAllow}, {ID: "Y", Pattern: "c"}},
		Decisions: map[string]GuardDecision{"AI-001": GuardAllow, "AI-004": GuardDeny},
	})
	if got.Mode != GuardTaint || got.Exempt != nil || got.ExemptSHA256 != nil || got.Rules[0].Pattern != "a" {
		t.Errorf("narrowed to %+v", got)
	}
	for id, want := range map[string]GuardDecision{"X": GuardDeny, "Y": GuardAsk, "AI-001": GuardDeny, "AI-004": GuardDeny} {
		if d := got.Decision(id); d != want {
			t.Errorf("%s is %s, want %s", id, d, want)
		}
	}
	if mode := signed.narrow(Guard{Mode: GuardEnforce}).Mode; mode != GuardEnforce {
		t.Errorf("asking for enforce gave %s", mode)
	}
}
