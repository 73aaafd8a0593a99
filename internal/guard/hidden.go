package guard

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

const (
	zeroWidthSpace     = 0x200B
	zeroWidthNonJoiner = 0x200C
	zeroWidthJoiner    = 0x200D
	wordJoiner         = 0x2060
	byteOrderMark      = 0xFEFF
	blackFlag          = 0x1F3F4
	cancelTag          = 0xE007F

	// longestOrdinaryRun is the most invisible characters that typed text puts
	// side by side. A longer run is data, in any script.
	longestOrdinaryRun = 4
)

func isTag(r rune) bool { return r >= 0xE0000 && r <= cancelTag }

func isSelector(r rune) bool { return r >= 0xFE00 && r <= 0xFE0F || r >= 0xE0100 && r <= 0xE01EF }

func isDirectionMark(r rune) bool { return r == 0x200E || r == 0x200F || r == 0x061C }

func isBidiControl(r rune) bool { return r >= 0x202A && r <= 0x202E || r >= 0x2066 && r <= 0x2069 }

func isHangulFiller(r rune) bool { return r == 0x115F || r == 0x1160 || r == 0x3164 || r == 0xFFA0 }

func isMongolianControl(r rune) bool { return r >= 0x180B && r <= 0x180F }

// isHidden reports whether r takes no room on a screen and can break a rule.
func isHidden(r rune) bool {
	if r < 0x200B {
		return r == 0x034F || r == 0x061C || isHangulFiller(r) || isMongolianControl(r)
	}
	return r <= 0x200F || isBidiControl(r) || r >= wordJoiner && r <= 0x206F ||
		r == byteOrderMark || isHangulFiller(r) || isSelector(r) || isTag(r)
}

// A run is a stretch of hidden characters, with the visible ones round it.
type run struct {
	census        *census
	text          []byte
	start, end    int
	length        int
	before, after rune // utf8.RuneError at the text's ends
}

func runAt(text []byte, start int, c *census) run {
	h := run{census: c, text: text, start: start, end: start}
	h.before, _ = utf8.DecodeLastRune(text[:start])
	for {
		r, size := utf8.DecodeRune(text[h.end:])
		if !isHidden(r) {
			h.after = r
			return h
		}
		h.end += size
		h.length++
	}
}

// A census knows which scripts a whole text is written in, such as a file of
// translations, where a line may hold only a placeholder and a mark.
type census struct {
	taken                   bool
	rightToLeft, wordBreaks bool
}

func (h run) writtenIn() *census {
	if c := h.census; !c.taken {
		var rightToLeft, wordBreaks int
		for _, r := range string(h.text) {
			if isRightToLeft(r) {
				rightToLeft++
			} else if r >= 0x0E00 && marksWordBreaks(r) {
				wordBreaks++
			}
		}
		enough := max(200, len(h.text)/25)
		*c = census{true, rightToLeft >= enough, wordBreaks >= enough}
	}
	return h.census
}

// judge calls found for each rule that the run breaks.
func (h run) judge(found func(match)) {
	if h.isFlag() {
		return
	}
	var smuggled, bidi, zeroWidth bool
	report := func(reported *bool, rule string, offset int) {
		if !*reported {
			*reported = true
			found(match{rule, h.start + offset, h.end})
		}
	}
	long := h.length > longestOrdinaryRun
	for offset, r := range string(h.text[h.start:h.end]) {
		switch {
		case isTag(r):
			report(&smuggled, RuleSmuggled, offset)
		case isSelector(r):
			if !smuggled && (long || !h.selectorIsOrdinary(r)) {
				report(&smuggled, RuleSmuggled, offset)
			}
		case isDirectionMark(r) || isBidiControl(r):
			if !bidi && (h.length > 2*longestOrdinaryRun || !h.directionIsOrdinary(r)) {
				report(&bidi, RuleBidi, offset)
			}
		default:
			if !zeroWidth && (long || !h.zeroWidthIsOrdinary(r, offset)) {
				report(&zeroWidth, RuleZeroWidth, offset)
			}
		}
	}
}

// isFlag accepts only the flags that fonts draw: the general form would let a
// row of flags spell anything.
func (h run) isFlag() bool {
	if h.before != blackFlag || h.length > 7 {
		return false
	}
	var name []byte
	for _, r := range string(bytes.TrimSuffix(h.text[h.start:h.end], []byte("\uFE0F"))) {
		if !isTag(r) {
			return false
		}
		name = append(name, byte(r-0xE0000))
	}
	switch string(name) {
	case "gbeng\x7f", "gbsct\x7f", "gbwls\x7f", "gbnir\x7f", "ustx\x7f", "usca\x7f":
		return true
	}
	return false
}

func (h run) splitsASCIIWord() bool { return isASCIILetter(h.before) && isASCIILetter(h.after) }

func isASCIILetter(r rune) bool { return r|0x20 >= 'a' && r|0x20 <= 'z' }

func (h run) selectorIsOrdinary(r rune) bool {
	if r == 0xFE0E || r == 0xFE0F {
		// Editors double these, and leave them behind when an emoji is deleted.
		return !h.splitsASCIIWord()
	}
	selectors := 0
	for _, other := range string(h.text[h.start:h.end]) {
		if isSelector(other) {
			selectors++
		}
	}
	if r >= 0xE0100 {
		// No ideograph has more than a few dozen registered variants.
		return selectors == 1 && r < 0xE0130 && unicode.Is(unicode.Han, h.before)
	}
	return selectors == 1 && h.before != utf8.RuneError && (h.before >= 0x1000 || h.before == '0')
}

func (h run) zeroWidthIsOrdinary(r rune, offset int) bool {
	switch {
	case r == byteOrderMark:
		// Concatenated files keep theirs at the start of a line.
		return offset == 0 && (h.start == 0 || h.before == '\n')
	case h.splitsASCIIWord():
		return false
	case r == zeroWidthJoiner && isPictograph(h.before) && isPictograph(h.after):
		return true
	case r == zeroWidthJoiner || r == zeroWidthNonJoiner:
		return h.beside(usesJoiners)
	case r == zeroWidthSpace || r == wordJoiner:
		return h.beside(marksWordBreaks) || h.writtenIn().wordBreaks
	case r == 0x034F: // the grapheme joiner keeps combining marks in order
		return unicode.IsMark(h.before) || unicode.IsMark(h.after)
	case isMongolianControl(r):
		return h.beside(func(c rune) bool { return unicode.Is(unicode.Mongolian, c) })
	case isHangulFiller(r):
		return h.length == 1 && h.beside(func(c rune) bool { return unicode.Is(unicode.Hangul, c) })
	}
	return false
}

// isPictograph covers emoji and their skin tones, with room for new ones.
func isPictograph(r rune) bool {
	return r >= 0x1F000 && r <= 0x1FAFF || r >= 0x2190 && r <= 0x2BFF
}

// usesJoiners covers the cursive scripts and those that form conjuncts.
func usesJoiners(r rune) bool {
	return r >= 0x0590 && r <= 0x0DFF || // Hebrew, Arabic, Syriac, N'Ko and India's, to Sinhala
		isRightToLeft(r) || marksWordBreaks(r) ||
		unicode.In(r, unicode.Mongolian, unicode.Tifinagh, unicode.Meetei_Mayek, unicode.Sundanese, unicode.Chakma)
}

// marksWordBreaks covers the scripts that put no space between words.
func marksWordBreaks(r rune) bool {
	return r >= 0x0E00 && r <= 0x109F || // Thai, Lao, Tibetan, Myanmar
		unicode.In(r, unicode.Khmer, unicode.Javanese, unicode.Balinese, unicode.Buginese,
			unicode.Tai_Tham, unicode.Tai_Le, unicode.Tai_Viet, unicode.New_Tai_Lue, unicode.Cham)
}

func isRightToLeft(r rune) bool {
	return r >= 0x0590 && r <= 0x08FF && r != 0x061C || r >= 0xFB1D && r <= 0xFDFF || r >= 0xFE70 && r <= 0xFEFC ||
		r >= 0x10800 && r <= 0x10FFF || r >= 0x1E800 && r <= 0x1EEFF
}

// beside reports whether the run sits in text of a script: next to one of its
// characters, or among them, as beside a number or a placeholder.
func (h run) beside(inScript func(rune) bool) bool {
	if inScript(h.before) || inScript(h.after) {
		return true
	}
	count, _ := h.around(64, inScript)
	return count >= 2 && !h.splitsASCIIWord()
}

// around counts a script's characters, and the ASCII letters, within reach
// bytes of the run.
func (h run) around(reach int, inScript func(rune) bool) (script, ascii int) {
	for _, side := range [][]byte{h.text[max(0, h.start-reach):h.start], h.text[h.end:min(len(h.text), h.end+reach)]} {
		for _, r := range string(side) {
			if isASCIILetter(r) {
				ascii++
			} else if r >= utf8.RuneSelf && inScript(r) {
				script++
			}
		}
	}
	return script, ascii
}

// directionIsOrdinary tells right-to-left text from code that has been made to
// read differently. A stray right-to-left word near by is not enough for the
// controls that reorder text.
func (h run) directionIsOrdinary(r rune) bool {
	const rightToLeftEmbedding, leftToRightOverride, rightToLeftOverride = 0x202B, 0x202D, 0x202E
	touches := isRightToLeft(h.before) || isRightToLeft(h.after)
	switch {
	case r == rightToLeftOverride:
		return isRightToLeft(h.after)
	case touches && r != leftToRightOverride:
		return true
	case h.splitsASCIIWord():
		return false
	}
	// A placeholder or a number may come before the first word.
	if near, _ := h.around(8, isRightToLeft); near >= 2 && r == rightToLeftEmbedding {
		return true
	}
	script, ascii := h.around(256, isRightToLeft)
	if closes := r == 0x202C || r == 0x2069; closes || isDirectionMark(r) {
		return script >= 2 || h.writtenIn().rightToLeft
	}
	return script >= 12 && script*8 >= ascii || script >= 2 && (script >= ascii || h.writtenIn().rightToLeft)
}
