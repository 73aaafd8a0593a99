package engine

import (
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func sampleJournal(t testing.TB) (data []byte, notes []sandboxNote) {
	notes = []sandboxNote{{Asked: &askedSandbox{Owner: "ada\n", Claim: []byte("{}")}}, {Tainted: true}, {Approved: "0a"}, {Left: new(false)}}
	j, err := newJournal(notes[0])
	if err != nil {
		t.Fatal(err)
	}
	defer j.close()
	for _, note := range notes[1:] {
		if err := j.note(note); err != nil {
			t.Fatal(err)
		}
	}
	j.count([2]int64{3, 4})
	if data, err = io.ReadAll(io.NewSectionReader(j.file, 0, math.MaxInt64)); err != nil {
		t.Fatal(err)
	}
	return data, notes
}

func TestAJournalCutAnywhereGivesItsWholeEntries(t *testing.T) {
	data, notes := sampleJournal(t)
	for cut := range len(data) + 1 {
		whole := strings.Count(string(data[min(cut, journalHead):cut]), "\n")
		got, counters, _, err := parseJournal[sandboxNote](data[:cut])
		if whole == 0 && err != nil {
			continue
		}
		if string(mustJSON(got)) != string(mustJSON(notes[:whole])) || counters != [2]int64{3, 4} {
			t.Fatalf("cut at %d: %s, %v, %v", cut, mustJSON(got), counters, err)
		}
	}
}

func TestAJournalWithAnUnknownRestrictionIsRefused(t *testing.T) {
	data, _ := sampleJournal(t)
	if _, _, _, err := parseJournal[sandboxNote](append(data, "{\"muted\":true}\n"...)); err == nil || !strings.Contains(err.Error(), "muted") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseJournal(f *testing.F) {
	data, _ := sampleJournal(f)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		notes, _, size, err := parseJournal[sandboxNote](data)
		if err != nil {
			return
		}
		if again, _, _, err := parseJournal[sandboxNote](data[:size]); err != nil || len(again) != len(notes) || len(notes) == 0 {
			t.Errorf("%d entries, and %d in the part called whole: %v", len(notes), len(again), err)
		}
	})
}

// fieldsOf lists each JSON member under a type, with its kind.
func fieldsOf(name string, t reflect.Type) (lines []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		if t.Kind() != reflect.Pointer {
			name += "[]"
		}
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.PkgPath() == "time" {
		return []string{fmt.Sprint(name, " ", t.Kind())}
	}
	for i := range t.NumField() {
		field := t.Field(i)
		member, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if member == "" {
			member = field.Name
		}
		if field.IsExported() && member != "-" {
			lines = append(lines, fieldsOf(name+"."+member, field.Type)...)
		}
	}
	return lines
}

// A journal holds the types of other packages, whose authors may not think of it.
func TestJournalsOfTheLastReleaseStayReadable(t *testing.T) {
	now := slices.Concat(fieldsOf("sandbox", reflect.TypeFor[sandboxNote]()), fieldsOf("command", reflect.TypeFor[commandNote]()))
	released, err := os.ReadFile("testdata/journal-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(released)) {
		if line = strings.TrimSpace(line); !slices.Contains(now, line) {
			t.Errorf("%q has gone or changed, so an upgrade would end running sandboxes", line)
		}
	}
}
