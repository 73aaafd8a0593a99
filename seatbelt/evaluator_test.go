package seatbelt

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// An evaluator decides acts from the arguments that sandbox-exec would get. It
// knows only what Tenon's profiles use, and ends the test at anything else.
type evaluator struct {
	t       testing.TB
	params  map[string]string
	rules   []sbplRule
	regexps map[string]*regexp.Regexp
}

type sbplRule struct {
	allows     bool
	operations []string
	filters    []node
	message    string
}

// A node is a word, a string without its quotes, or a list.
type node struct {
	text  string
	items []node
}

// An act is an operation on a path, a name, or an address such as "tcp localhost:80".
type act struct {
	operation, operand string
	directory          bool
}

func newEvaluator(t testing.TB, args []string) *evaluator {
	e := &evaluator{t: t, params: map[string]string{}, regexps: map[string]*regexp.Regexp{}}
	for pair := range slices.Chunk(args[2:], 2) {
		name, value, _ := strings.Cut(pair[1], "=")
		if e.params[name] = value; pair[0] != "-D" || value == "" {
			t.Fatalf("bad parameter %q", pair)
		}
	}
	tokens := regexp.MustCompile(`[()]|"[^"\\]*"|[^\s()]+`).FindAllString(args[1], -1)
	for len(tokens) > 0 {
		var form node
		if form, tokens = parseNode(tokens); form.items[0].text == "version" {
			continue
		}
		rule := sbplRule{allows: form.items[0].text == "allow"}
		for _, item := range form.items[1:] {
			switch {
			case item.items == nil:
				rule.operations = append(rule.operations, item.text)
			case item.items[0].text == "with":
				rule.message = item.items[2].text
			default:
				rule.filters = append(rule.filters, item)
			}
		}
		if !rule.allows && (form.items[0].text != "deny" || rule.message == "") {
			t.Fatalf("%v is neither a grant nor a refusal with a message", form)
		}
		e.rules = append(e.rules, rule)
	}
	return e
}

func parseNode(tokens []string) (n node, rest []string) {
	if tokens[0] != "(" {
		return node{text: strings.Trim(tokens[0], `"`)}, tokens[1:]
	}
	for rest = tokens[1:]; rest[0] != ")"; {
		var item node
		item, rest = parseNode(rest)
		n.items = append(n.items, item)
	}
	return n, rest[1:]
}

// decide returns the rule that settles an act. Accounts of Seatbelt differ on
// whether a rule for one operation outranks a later one for its family, so a
// profile must give one verdict either way.
func (e *evaluator) decide(a act) sbplRule {
	named := func(operation string) bool { return operation == a.operation }
	inFamily := func(operation string) bool {
		family, wild := strings.CutSuffix(operation, "*")
		return named(operation) || operation == "default" || wild && strings.HasPrefix(a.operation, family)
	}
	last := func(applies func(string) bool) (sbplRule, bool) {
		for _, rule := range slices.Backward(e.rules) {
			if slices.ContainsFunc(rule.operations, applies) && (rule.filters == nil || e.matchesAny(rule.filters, a)) {
				return rule, true
			}
		}
		return sbplRule{}, false
	}
	rule, _ := last(inFamily)
	if specific, found := last(named); found && specific.allows != rule.allows {
		e.t.Fatalf("the verdict on %+v depends on the rank of operations", a)
	}
	return rule
}

func (e *evaluator) allows(operation, operand string) bool {
	return e.decide(act{operation: operation, operand: operand}).allows
}

func (e *evaluator) matchesAny(filters []node, a act) bool {
	return slices.ContainsFunc(filters, func(filter node) bool { return e.matches(filter, a) })
}

func (e *evaluator) matches(filter node, a act) bool {
	kind, operands := filter.items[0].text, filter.items[1:]
	switch kind {
	case "require-any":
		return e.matchesAny(operands, a)
	case "require-not":
		return !e.matches(operands[0], a)
	case "require-all":
		return !slices.ContainsFunc(operands, func(operand node) bool { return !e.matches(operand, a) })
	}
	value := operands[0].text
	if operands[0].items != nil {
		if value = e.params[operands[0].items[1].text]; value == "" {
			e.t.Fatalf("%v names no parameter", filter)
		}
	}
	switch kind {
	case "literal", "global-name", "sysctl-name", "target":
		return a.operand == value
	case "sysctl-name-prefix":
		return strings.HasPrefix(a.operand, value)
	case "subpath":
		return strings.HasPrefix(a.operand+"/", value+"/")
	case "regex":
		if e.regexps[value] == nil {
			e.regexps[value] = regexp.MustCompile(bytewise(value))
		}
		return e.regexps[value].MatchString(bytewise(a.operand))
	case "vnode-type":
		return (value == "REGULAR-FILE") != a.directory
	case "remote", "local":
		return a.operand == value+" "+operands[1].text
	case "extension", "xpc-service-name-prefix":
		return false
	}
	e.t.Fatalf("the evaluator does not know the filter %q", kind)
	return false
}

// bytewise gives each byte a rune of its own, as the kernel's matcher sees it.
func bytewise(text string) string {
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}
