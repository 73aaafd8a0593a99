package guard

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// A grammar holds the phrases of AI-004 and AI-005, indexed by first word.
//
// A phrase is a list of steps, with spaces between them:
//
//	a|b    one of these words
//	a|b?   one of them, or none
//	~3     up to three words of any kind
//	!a|b   the sentence does not go on with one of these
//	: or , a colon, or either a colon or a comma, comes next
//	$      the clause ends here
//
// No step but the one after a ":" or "," crosses the end of a sentence. Before
// its first word, a phrase may have:
//
//	^      the clause starts here, or with a word such as "please"
//	<a|b   the word before is one of these
//	<!a|b  it is not
type grammar struct {
	words   map[string]wordID
	phrases map[wordID][]*phrase
	openers wordFilter
	leadIns []wordID
}

type phrase struct {
	rule   string
	behind step
	steps  []step // after the first word
}

type step struct {
	kind  stepKind
	words []wordID
	gap   int
}

type stepKind uint8

const (
	stepNone stepKind = iota
	stepWord
	stepOptional
	stepGap
	stepNot
	stepColon
	stepComma
	stepClauseEnd
	stepClauseStart
)

var theGrammar = sync.OnceValue(func() *grammar {
	g := &grammar{words: make(map[string]wordID, 800), phrases: make(map[wordID][]*phrase, 200)}
	sets := make(map[string][]wordID, 200)
	set := func(list string) []wordID {
		ids, ok := sets[list]
		if !ok {
			ids = make([]wordID, 0, strings.Count(list, "|")+1)
			for spelling := range strings.SplitSeq(list, "|") {
				id := g.words[spelling]
				if id == 0 {
					id = wordID(len(g.words) + 1)
					g.words[spelling] = id
				}
				ids = append(ids, id)
			}
			sets[list] = ids
		}
		return ids
	}
	g.openers.init()
	g.leadIns = set(leadIns)
	for _, source := range addressedPhrases {
		g.add(RuleAddressed, source, set)
	}
	for _, source := range dismissalPhrases {
		g.add(RuleDismissal, source, set)
	}
	return g
})

func (g *grammar) add(rule, source string, set func(string) []wordID) {
	p := &phrase{rule: rule, steps: make([]step, 0, strings.Count(source, " "))}
	first, rest, _ := strings.Cut(source, " ")
	if first == "^" || first[0] == '<' {
		p.behind = parseStep(strings.TrimPrefix(first, "<"), set)
		first, rest, _ = strings.Cut(rest, " ")
	}
	for text := range strings.SplitSeq(rest, " ") {
		p.steps = append(p.steps, parseStep(text, set))
	}
	for spelling := range strings.SplitSeq(first, "|") {
		id := set(spelling)[0]
		if g.phrases[id] == nil {
			g.openers.add(spelling)
			g.openers.add("n" + spelling) // as after \n in a string literal
		}
		g.phrases[id] = append(g.phrases[id], p)
	}
}

func parseStep(text string, set func(string) []wordID) step {
	switch text[0] {
	case '^':
		return step{kind: stepClauseStart}
	case '$':
		return step{kind: stepClauseEnd}
	case ':':
		return step{kind: stepColon}
	case ',':
		return step{kind: stepComma}
	case '~':
		return step{kind: stepGap, gap: int(text[1] - '0')}
	case '!':
		return step{kind: stepNot, words: set(text[1:])}
	}
	if list, ok := strings.CutSuffix(text, "?"); ok {
		return step{kind: stepOptional, words: set(list)}
	}
	return step{kind: stepWord, words: set(text)}
}

// A phraseReader holds the words that have been read from one starting point.
type phraseReader struct {
	words [32]word
	count int
}

// phraseAt reports the phrase that starts at offset, if any, and returns the
// end of the word there.
func (s *scanner) phraseAt(offset int) int {
	first := s.grammar.wordAt(s.text, offset)
	if first.id == 0 {
		return first.end
	}
	if offset > 0 && s.text[offset-1] >= utf8.RuneSelf {
		if r, _ := utf8.DecodeLastRune(s.text[:offset]); foldLetter(r) != 0 {
			return first.end
		}
	}
	s.reader.words[0], s.reader.count = first, 1
	matched := ""
	for _, p := range s.grammar.phrases[first.id] {
		if p.rule == matched {
			continue
		}
		if length := s.follow(p.steps, 1, false); length > 0 && s.allowsBehind(p.behind, offset) {
			matched = p.rule
			s.found(match{p.rule, offset, s.reader.words[length-1].end})
		}
	}
	return first.end
}

func (s *scanner) allowsBehind(behind step, offset int) bool {
	if behind.kind == stepNone {
		return true
	}
	id, ok := s.grammar.wordBefore(s.text, offset)
	if behind.kind == stepClauseStart {
		return !ok || slices.Contains(s.grammar.leadIns, id)
	}
	return slices.Contains(behind.words, id) == (behind.kind == stepWord)
}

// word returns the nth word from the starting point. No phrase asks for more
// words than the reader holds.
func (s *scanner) word(n int) *word {
	for r := &s.reader; r.count <= n; r.count++ {
		previous := &r.words[r.count-1]
		if previous.before&textEnd != 0 {
			r.words[r.count] = *previous
			continue
		}
		start, between := skipSeparator(s.text, previous.end)
		next := word{start: start, end: start}
		if between&textEnd == 0 {
			next = s.grammar.wordAt(s.text, start)
		}
		next.before = between
		r.words[r.count] = next
	}
	return &s.reader.words[n]
}

// follow matches steps from the nth word on. It returns the number of words in
// the whole match, or 0. With mayCross, a sentence may end before that word.
func (s *scanner) follow(steps []step, n int, mayCross bool) int {
	if len(steps) == 0 {
		return n
	}
	w, now, rest := s.word(n), &steps[0], steps[1:]
	goesOn := w.before&textEnd == 0 && (mayCross || w.before&sentenceEnd == 0)
	listed := goesOn && w.id != 0 && slices.Contains(now.words, w.id)
	switch now.kind {
	case stepWord, stepOptional:
		if listed {
			if length := s.follow(rest, n+1, false); length > 0 {
				return length
			}
		}
		if now.kind == stepOptional {
			return s.follow(rest, n, mayCross)
		}
	case stepGap:
		for skipped := 0; ; skipped++ {
			if length := s.follow(rest, n+skipped, mayCross && skipped == 0); length > 0 {
				return length
			}
			if skipped == now.gap || !goesOn || skipped > 0 && s.word(n+skipped).before >= sentenceEnd {
				break
			}
		}
	case stepNot:
		if !listed {
			return s.follow(rest, n, mayCross)
		}
	case stepColon, stepComma:
		if w.before&colon != 0 || now.kind == stepComma && w.before&comma != 0 {
			return s.follow(rest, n, true)
		}
	case stepClauseEnd:
		if w.before != 0 {
			return s.follow(rest, n, true)
		}
	}
	return 0
}
