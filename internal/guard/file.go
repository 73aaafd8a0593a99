package guard

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/tenon-project/tenon/policy"
)

const (
	// pieceLength bounds the memory that judging one file takes.
	pieceLength = 4 << 20
	// overlap is read again with the next piece. It is longer than any match of
	// a built-in rule, and than the context that excuses one.
	overlap = 16 << 10
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Read judges a file of the given size, as [Judge.Content] does, holding only
// a piece of it in memory at a time.
func (j *Judge) Read(name string, file io.ReaderAt, size int64) (Verdict, error) {
	if j.exempts(name) {
		return Verdict{ByPath: true}, nil
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	read := func(offset, length int64) ([]byte, error) {
		length = min(length, size-offset)
		*buffer = slices.Grow((*buffer)[:0], int(length))[:length]
		n, err := file.ReadAt(*buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		return (*buffer)[:n], nil
	}

	if size > 8*headLength {
		if head, err := read(0, headLength); err != nil || isBinaryFormat(head) {
			return Verdict{}, err
		}
	}
	piece, err := read(0, pieceLength)
	if err != nil {
		return Verdict{}, err
	}
	if size <= pieceLength {
		return j.Content(name, piece), nil
	}

	pieces := pieceJudge{judge: j, name: name, line: 1, column: 1}
	if _, wide := fromUTF16(piece[:min(len(piece), 2)]); wide {
		pieces.mark = slices.Clone(piece[:2])
	}
	for offset := int64(0); ; {
		last := offset+pieceLength >= size || len(piece) < pieceLength
		pieces.add(piece, offset == 0, last)
		if last {
			break
		}
		offset += pieceLength - overlap
		if piece, err = read(offset, pieceLength); err != nil {
			return Verdict{}, err
		}
	}
	if pieces.Clean() {
		return pieces.Verdict, nil
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, size)); err != nil {
		return Verdict{}, fmt.Errorf("read %s: %w", name, err)
	}
	pieces.SHA256 = hex.EncodeToString(sum.Sum(nil))
	return j.unlessExemptContent(pieces.Verdict), nil
}

// A pieceJudge joins the verdicts on a long file's overlapping pieces. Each
// piece answers for the matches that start between the middles of its overlaps.
type pieceJudge struct {
	Verdict
	judge        *Judge
	name         string
	mark         []byte // the file's UTF-16 byte-order mark, if any
	line, column int    // where the next piece's own part starts
}

func (p *pieceJudge) add(piece []byte, first, last bool) {
	from, to := overlap/2, len(piece)-overlap/2
	if first {
		from = 0
	}
	if last {
		to = len(piece)
	}
	if from >= to {
		return
	}
	if p.mark != nil && isMostlyNoise(piece) {
		decode := func(part []byte) []byte {
			text, _ := fromUTF16(slices.Concat(p.mark, part))
			return text[len("\uFEFF"):]
		}
		before, own := decode(piece[:from]), decode(piece[from:to])
		piece, from, to = slices.Concat(before, own, decode(piece[to:])), len(before), len(before)+len(own)
	}
	for from < to && !utf8.RuneStart(piece[from]) {
		from++
	}
	for to < len(piece) && !utf8.RuneStart(piece[to]) {
		to++
	}

	v := p.judge.span(p.name, piece, from, to)
	for _, f := range v.Findings {
		f.Line, f.Column = p.moved(f.Line, f.Column)
		p.Findings = append(p.Findings, f)
	}
	p.More += v.More
	p.ByPath = p.ByPath || v.ByPath
	if p.Decision != policy.GuardDeny && !v.Clean() {
		p.Decision = v.Decision
	}
	for len(p.Findings) > maxFindings {
		drop := len(p.Findings) - 1
		for i, f := range p.Findings {
			if f.Decision != policy.GuardDeny {
				drop = i
			}
		}
		p.Findings = slices.Delete(p.Findings, drop, drop+1)
		p.More++
	}
	p.line, p.column = p.moved(position(piece[from:], to-from))
}

// moved turns a position in the current piece into one in the file.
func (p *pieceJudge) moved(line, column int) (int, int) {
	if line == 1 {
		return p.line, p.column + column - 1
	}
	return p.line + line - 1, column
}
