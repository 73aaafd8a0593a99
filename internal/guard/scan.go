package guard

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

const (
	blockLength = 64
	eachByte    = 0x0101010101010101
	highBits    = 0x80 * eachByte
	caseBits    = 0x20 * eachByte
)

// scan calls found for every match of a built-in rule in text, in one pass.
//
// It takes a block at a time and makes a bit mask of its ASCII letters, eight
// bytes a step. Only the words that start a phrase, and the bytes outside
// ASCII, are looked at further.
func scan(text []byte, found func(match)) {
	s := scanner{text: text, found: found, grammar: theGrammar()}
	var inWord uint64
	// The last word of a block is read as a whole, past the block's end.
	var tail [blockLength + 16]byte
	for offset := 0; offset < len(text); offset += blockLength {
		block := &tail
		if len(text)-offset >= len(tail) {
			block = (*[len(tail)]byte)(text[offset:])
		} else {
			clear(tail[copy(tail[:], text[offset:]):])
		}

		var letters, high uint64
		for i := 0; i < blockLength; i += 16 {
			a, b := binary.LittleEndian.Uint64(block[i:]), binary.LittleEndian.Uint64(block[i+8:])
			high |= a | b
			letters = letters>>16 | gather(letterBits(a))<<48 | gather(letterBits(b))<<56
		}
		starts := letters &^ (letters<<1 | inWord)
		inWord = letters >> 63

		if candidates := s.grammar.openers.among(block, starts); candidates != 0 {
			s.words(offset, candidates)
		}
		if high&highBits != 0 {
			s.beyondASCII(offset, min(offset+blockLength, len(text)))
		}
	}
}

// letterBits sets the high bit of each byte of w that is an ASCII letter.
func letterBits(w uint64) uint64 {
	lower := w&^highBits | caseBits
	return (lower + (0x80-'a')*eachByte) &^ (lower + (0x7F-'z')*eachByte) &^ w & highBits
}

// gather packs the high bits of w's bytes into one byte.
func gather(w uint64) uint64 { return w * 0x0002040810204081 >> 56 }

// A wordFilter is a set of words that may also claim to hold a few others. It
// knows a word by its first eight letters, in either case.
type wordFilter [1 << 10]uint64

func wordHash(w uint64) uint64 {
	others := ^letterBits(w) & highBits
	word := (w | caseBits) & ((others&-others)>>7 - 1)
	return word * 0x9E3779B97F4A7C15 >> 48
}

func (f *wordFilter) add(word string) {
	var padded [8]byte
	copy(padded[:], word)
	hash := wordHash(binary.LittleEndian.Uint64(padded[:]))
	f[hash/64] |= 1 << (hash % 64)
}

// among returns the bits of starts at which block may have a word of the set.
func (f *wordFilter) among(block *[blockLength + 16]byte, starts uint64) (candidates uint64) {
	for ; starts != 0; starts &= starts - 1 {
		i := bits.TrailingZeros64(starts) & (blockLength - 1)
		hash := wordHash(binary.LittleEndian.Uint64(block[i:]))
		candidates |= f[hash/64] >> (hash % 64) & 1 << i
	}
	return candidates
}

// A scanner holds the state of one [scan].
type scanner struct {
	text    []byte
	found   func(match)
	grammar *grammar
	reader  phraseReader
	next    int // what lies before it has been through beyondASCII
}

func (s *scanner) words(offset int, starts uint64) {
	for ; starts != 0; starts &= starts - 1 {
		start := offset + bits.TrailingZeros64(starts)
		if followsEscape(s.text, start+1) {
			start++
		}
		s.phraseAt(start)
	}
}

// beyondASCII judges the hidden characters in text[from:to], and tries the
// words there that are spelled with accents or look-alike letters.
func (s *scanner) beyondASCII(from, to int) {
	i := max(from, s.next)
	wordEnd := i
	for i < to {
		if s.text[i] < 0xC2 {
			i++
			continue
		}
		r, size := utf8.DecodeRune(s.text[i:])
		if i >= wordEnd && (foldLetter(r) != 0 || isIgnorable(r)) {
			start := i
			for start > 0 && i-start < longestWord && isASCIILetter(rune(s.text[start-1])) && !followsEscape(s.text, start) {
				start--
			}
			wordEnd = s.phraseAt(start)
		}
		if isHidden(r) {
			h := runAt(s.text, i)
			h.judge(s.found)
			size = h.end - i
		}
		i += size
	}
	s.next = i
}
