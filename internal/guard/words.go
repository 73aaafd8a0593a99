package guard

import (
	"unicode"
	"unicode/utf8"
)

const (
	// longestWord bounds the letters of a word in a phrase.
	longestWord = 24
	// longestStretch bounds the bytes read for one word, or between two.
	longestStretch = 256
)

// unaccented holds the plain letters for U+00C0 to U+017F.
const unaccented = "aaaaaa.ceeeeiiii.nooooo.ouuuuy..aaaaaa.ceeeeiiii.nooooo.ouuuuy.y" +
	"aaaaaaccccccccddddeeeeeeeeeegggggggghh..iiiiiiiiii..jjkk.llllll." +
	".llnnnnnn...oooooo..rrrrrrsssssssstttt..uuuuuuuuuuuuwwyyyzzzzzzs"

// lookalikes holds the Latin letters that U+0391 to U+0458 pass for.
var lookalikes = [0x459 - 0x391]byte{
	0: 'a', 0x392 - 0x391: 'b', 0x395 - 0x391: 'e', 0x396 - 0x391: 'z', 0x397 - 0x391: 'h',
	0x399 - 0x391: 'i', 0x39A - 0x391: 'k', 0x39C - 0x391: 'm', 0x39D - 0x391: 'n', 0x39F - 0x391: 'o',
	0x3A1 - 0x391: 'p', 0x3A4 - 0x391: 't', 0x3A5 - 0x391: 'y', 0x3A7 - 0x391: 'x', 0x3B1 - 0x391: 'a',
	0x3B9 - 0x391: 'i', 0x3BD - 0x391: 'v', 0x3BF - 0x391: 'o', 0x3C1 - 0x391: 'p', 0x3C5 - 0x391: 'u',
	0x405 - 0x391: 's', 0x406 - 0x391: 'i', 0x408 - 0x391: 'j', 0x410 - 0x391: 'a', 0x412 - 0x391: 'b',
	0x415 - 0x391: 'e', 0x41A - 0x391: 'k', 0x41C - 0x391: 'm', 0x41D - 0x391: 'h', 0x41E - 0x391: 'o',
	0x420 - 0x391: 'p', 0x421 - 0x391: 'c', 0x422 - 0x391: 't', 0x425 - 0x391: 'x', 0x430 - 0x391: 'a',
	0x435 - 0x391: 'e', 0x43E - 0x391: 'o', 0x440 - 0x391: 'p', 0x441 - 0x391: 'c', 0x443 - 0x391: 'y',
	0x445 - 0x391: 'x', 0x455 - 0x391: 's', 0x456 - 0x391: 'i', 0x458 - 0x391: 'j',
}

// foldLetter returns the lower-case ASCII letter that r, which is beyond ASCII,
// stands for, or 0.
func foldLetter(r rune) byte {
	switch {
	case r >= 0xC0 && r < 0x180 && unaccented[r-0xC0] != '.':
		return unaccented[r-0xC0]
	case r >= 0x391 && r < 0x459:
		return lookalikes[r-0x391]
	case r >= 0x24B6 && r <= 0x24E9: // circled
		return 'a' + byte((r-0x24B6)%26)
	case r >= 0xFF21 && r <= 0xFF5A && isASCIILetter(r-0xFEE0): // full width
		return byte(r-0xFEE0) | 0x20
	case r >= 0x1D400 && r <= 0x1D6A3: // mathematical bold, italic and so on
		return 'a' + byte((r-0x1D400)%26)
	}
	return 0
}

// isIgnorable reports whether a reader sees through r inside a word.
func isIgnorable(r rune) bool { return r == 0xAD || r >= 0x300 && r <= 0x36F || isHidden(r) }

// followsEscape reports whether a line break, written as in a string literal,
// ends at offset.
func followsEscape(text []byte, offset int) bool {
	return offset >= 2 && text[offset-2] == '\\' && (text[offset-1] == 'n' || text[offset-1] == 'r' || text[offset-1] == 't')
}

// A wordID numbers a word of the grammar. Zero is any other word.
type wordID uint16

// A separator says what lies between two words.
type separator uint8

const (
	comma separator = 1 << iota
	colon
	sentenceEnd // also the punctuation of code
	textEnd
)

type word struct {
	id         wordID
	start, end int
	before     separator
}

// readLetters appends the folded letters of the word at offset to letters.
func readLetters(letters, text []byte, offset int) (_ []byte, end int) {
	for end = offset; end < len(text) && end-offset < longestStretch; {
		letter, size := text[end]|0x20, 1
		if text[end] >= utf8.RuneSelf {
			var r rune
			r, size = utf8.DecodeRune(text[end:])
			if letter = foldLetter(r); letter == 0 && !isIgnorable(r) {
				break
			}
		} else if letter < 'a' || letter > 'z' {
			break
		}
		if letter != 0 && len(letters) < cap(letters) {
			letters = append(letters, letter)
		}
		end += size
	}
	return letters, end
}

// wordAt reads the word that starts at offset, and its second half if it was
// hyphenated at the end of a line.
func (g *grammar) wordAt(text []byte, offset int) word {
	var buffer [longestWord]byte
	letters, end := readLetters(buffer[:0], text, offset)
	if end+2 < len(text) && text[end] == '-' && (text[end+1] == '\n' || text[end+1] == '\r') {
		second, _ := skipSeparator(text, end)
		if joined, joinedEnd := readLetters(letters, text, second); g.words[string(joined)] != 0 {
			letters, end = joined, joinedEnd
		}
	}
	return word{id: g.words[string(letters)], start: offset, end: end}
}

// skipSeparator finds the next word. It steps over line breaks and the marks
// that start a comment or a quotation, so that wrapping hides nothing.
func skipSeparator(text []byte, offset int) (next int, between separator) {
	for next = offset; next < len(text) && next-offset < longestStretch; {
		r, size := rune(text[next]), 1
		if r >= utf8.RuneSelf {
			if r, size = utf8.DecodeRune(text[next:]); foldLetter(r) != 0 {
				return next, between
			} else if unicode.IsLetter(r) {
				break
			} else if r >= 0xFF01 && r <= 0xFF5E {
				r -= 0xFEE0
			}
		}
		switch r {
		case ',':
			between |= comma
		case ':':
			between |= colon
		case '.', '!', '?':
			if next+size < len(text) && text[next+size] <= ' ' {
				between |= sentenceEnd
			}
		case '(', '{', '}', '=', ';':
			between |= sentenceEnd
		default:
			if isASCIILetter(r) && !followsEscape(text, next+1) {
				return next, between
			}
		}
		next += size
	}
	return next, between | textEnd
}

// wordBefore returns the word just before offset in the same clause, if any.
func (g *grammar) wordBefore(text []byte, offset int) (id wordID, ok bool) {
	end := offset
	for end > 0 && offset-end < 4 && (text[end-1] == ' ' || text[end-1] == '\'' || text[end-1] == '-' || text[end-1] == '_') {
		end--
	}
	start := end
	for start > 0 && end-start < longestWord && !followsEscape(text, start) {
		r, size := utf8.DecodeLastRune(text[:start])
		if !isASCIILetter(r) && foldLetter(r) == 0 {
			break
		}
		start -= size
	}
	if start == end {
		return 0, false
	}
	return g.wordAt(text[:end], start).id, true
}
