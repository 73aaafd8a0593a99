package audit

import (
	"strconv"
	"strings"
	"time"
)

// Nearly every event is plain: it has no Data, and no text that JSON escapes.
// A bundle holds millions, so they are written and read without reflection,
// to the same bytes that encoding/json gives.

type presence bool

const always, ifSet presence = true, false

// A plainCodec writes or reads the members of a plain event, each named by the
// text that opens it.
type plainCodec interface {
	text(opening string, value *string, p presence)
	list(opening string, values *[]string)
	number(opening string, value int64) int64
}

// plainMembers passes the members after the time through c, in Event's order.
func (e *Event) plainMembers(c plainCodec) {
	c.text(`,"machine":"`, &e.Machine, ifSet)
	c.text(`,"kind":"`, (*string)(&e.Kind), always)
	c.text(`,"verdict":"`, (*string)(&e.Verdict), always)
	c.text(`,"sandbox":"`, &e.Sandbox, always)
	c.text(`,"principal":"`, &e.Principal, always)
	c.text(`,"agent":"`, &e.Agent, ifSet)
	c.text(`,"rule":"`, &e.Rule, ifSet)
	e.PID = int(c.number(`,"pid":`, int64(e.PID)))
	e.PPID = int(c.number(`,"ppid":`, int64(e.PPID)))
	c.text(`,"process":"`, &e.Process, ifSet)
	c.list(`,"args":["`, &e.Args)
	c.text(`,"path":"`, &e.Path, ifSet)
	c.text(`,"target":"`, &e.Target, ifSet)
	c.text(`,"host":"`, &e.Host, ifSet)
	e.Port = int(c.number(`,"port":`, int64(e.Port)))
	e.Status = int(c.number(`,"status":`, int64(e.Status)))
	e.Count = c.number(`,"count":`, e.Count)
	e.Sent = c.number(`,"sent":`, e.Sent)
	e.Received = c.number(`,"received":`, e.Received)
	c.text(`,"detail":"`, &e.Detail, ifSet)
}

type plainWriter struct {
	line  []byte
	plain bool
}

// write puts e in w.line, and reports whether e is plain.
func (w *plainWriter) write(e *Event) bool {
	year := e.Time.Year()
	w.plain = len(e.Data) == 0 && e.Time.Location() == time.UTC && year >= 0 && year <= 9999
	w.line = strconv.AppendUint(append(w.line[:0], `{"position":`...), e.Position, 10)
	w.line = append(e.Time.AppendFormat(append(w.line, `,"time":"`...), time.RFC3339Nano), '"')
	e.plainMembers(w)
	w.line = append(w.line, '}')
	return w.plain
}

func (w *plainWriter) text(opening string, value *string, p presence) {
	if *value != "" || p == always {
		w.plain = w.plain && needsNoEscape(*value)
		w.line = append(append(append(w.line, opening...), *value...), '"')
	}
}

func (w *plainWriter) list(opening string, values *[]string) {
	for i := range *values {
		w.text(opening, &(*values)[i], always)
		opening = `,"`
	}
	if len(*values) > 0 {
		w.line = append(w.line, ']')
	}
}

func (w *plainWriter) number(opening string, value int64) int64 {
	if value != 0 {
		w.line = strconv.AppendInt(append(w.line, opening...), value, 10)
	}
	return value
}

func needsNoEscape(text string) bool {
	const escaped uint64 = 1<<' ' - 1 | 1<<'"' | 1<<'&' | 1<<'<' | 1<<'>'
	for i := range len(text) {
		if c := text[i]; c >= 0x7f || c == '\\' || escaped>>c&1 != 0 {
			return false
		}
	}
	return true
}

// A plainReader holds the rest of a line. It checks nothing: what it reads is a
// guess, which holds only if a plainWriter makes the same line of it.
type plainReader struct{ rest string }

// read sets all of e but its position.
func (r *plainReader) read(e *Event, line []byte) {
	var text string
	_, r.rest, _ = strings.Cut(string(line), ",")
	r.text(`"time":"`, &text, always)
	when, _ := time.Parse(time.RFC3339Nano, text)
	*e = Event{Time: time.Unix(0, when.UnixNano()).UTC()} // as much of it as a record holds
	e.plainMembers(r)
}

func (r *plainReader) skip(opening string) (found bool) {
	r.rest, found = strings.CutPrefix(r.rest, opening)
	return found
}

func (r *plainReader) text(opening string, value *string, _ presence) {
	if r.skip(opening) {
		*value, r.rest, _ = strings.Cut(r.rest, `"`)
	}
}

func (r *plainReader) list(opening string, values *[]string) {
	for ; r.skip(opening); opening = `,"` {
		var value string
		value, r.rest, _ = strings.Cut(r.rest, `"`)
		if *values = append(*values, value); r.skip("]") {
			return
		}
	}
}

func (r *plainReader) number(opening string, _ int64) (value int64) {
	if r.skip(opening) {
		end := max(0, strings.IndexAny(r.rest, ",}"))
		value, _ = strconv.ParseInt(r.rest[:end], 10, 64)
		r.rest = r.rest[end:]
	}
	return value
}
