package guard

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

const (
	// blockLength bytes are classified at once. The last eight only show where
	// the words that start before them end, and are read again.
	blockLength = 64
	blockStride = blockLength - 8

	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
	caseBits = 0x20 * eachByte
)

type block [blockLength + 8]byte

// scan calls found for every match of a built-in rule in text, in one pass.
//
// It takes a block at a time and makes a bit mask of its ASCII letters. Only
// the words that may start a phrase, and the bytes beyond ASCII, are looked at
// further.
func scan(text []byte, found func(match)) {
	s := scanner{text: text, found: found, grammar: theGrammar()}
	var inWord uint64
	var tail block
	for offset := 0; offset < len(text); offset += blockStride {
		b := &tail
		if len(text)-offset >= len(tail) {
			b = (*block)(text[offset:])
		} else {
			clear(tail[copy(tail[:], text[offset:]):])
		}
		letters, high := classify(b)
		starts := letters &^ (letters<<1 | inWord) & (1<<blockStride - 1)
		inWord = letters >> (blockStride - 1) & 1

		for starts != 0 {
			if starts = s.grammar.openers.skipOthers(b, letters, starts); starts != 0 {
				s.opener(offset + bits.TrailingZeros64(starts))
				starts &= starts - 1
			}
		}
		if high {
			s.beyondASCII(offset, min(offset+blockStride, len(text)))
		}
	}
}

// classifyPortably returns a bit for each ASCII letter in a block, and whether
// any byte is beyond ASCII.
func classifyPortably(b *block) (letters uint64, high bool) {
	var all uint64
	for i := 0; i < blockLength; i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		all |= w
		lower := w&^highBits | caseBits
		marked := (lower + (0x80-'a')*eachByte) &^ (lower + (0x7F-'z')*eachByte) &^ w & highBits
		letters = letters>>8 | marked*0x0002040810204081&(0xFF<<56) // gathers the eight marks
	}
	return letters, all&highBits != 0
}

// A wordFilter is a set of words that may also claim to hold a few others. It
// knows a word by its first eight letters, in either case.
type wordFilter struct {
	hashes [1 << 15]bool
	// masks holds, for the letter bits of eight bytes, the mask that keeps the
	// word with which they start and drops its case.
	masks [256]uint64
}

func (f *wordFilter) init() {
	for letters := range f.masks {
		f.masks[letters] = (1<<(8*bits.TrailingZeros(^uint(letters))) - 1) &^ caseBits
	}
}

func wordHash(masked uint64) uint64 { return masked * 0x9E3779B97F4A7C15 >> 49 }

func (f *wordFilter) add(word string) {
	var padded [8]byte
	copy(padded[:], word)
	f.hashes[wordHash(binary.LittleEndian.Uint64(padded[:])&^caseBits)] = true
}

// skipOthers clears the low bits of starts, up to the first at which b may have
// a word of the set. Inlined, its loop would lose its registers.
//
//go:noinline
func (f *wordFilter) skipOthers(b *block, letters, starts uint64) uint64 {
	for ; starts != 0; starts &= starts - 1 {
		i := uint(bits.TrailingZeros64(starts)) % blockLength
		if f.hashes[wordHash(binary.LittleEndian.Uint64(b[i:i+8])&f.masks[uint8(letters>>i)])] {
			break
		}
	}
	return starts
}

// A scanner holds the state of one [scan].
type scanner struct {
	text    []byte
	found   func(match)
	grammar *grammar
	reader  phraseReader
	census  census
	next    int // what lies before it has been through beyondASCII
}

func (s *scanner) opener(start int) {
	if followsEscape(s.text, start+1) {
		start++
	}
	s.phraseAt(start)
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
			h := runAt(s.text, i, &s.census)
			h.judge(s.found)
			size = h.end - i
		}
		i += size
	}
	s.next = i
}
