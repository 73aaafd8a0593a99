package systemd

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/coreos/go-systemd/v22/journal"
)

// Logger returns the service's own log, on standard error. Where that is the
// journal, each line carries its priority and leaves the time to the journal.
func Logger() *slog.Logger {
	if toJournal, _ := journal.StderrIsJournalStream(); !toJournal {
		return slog.New(slog.NewTextHandler(os.Stderr, nil))
	}
	out := &prefixer{out: os.Stderr}
	return slog.New(journalHandler{slog.NewTextHandler(out, &slog.HandlerOptions{ReplaceAttr: withoutTimeAndLevel}), out})
}

func withoutTimeAndLevel(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey) {
		return slog.Attr{}
	}
	return attr
}

// A prefixer starts each write with a priority, as sd-daemon(3) describes.
type prefixer struct {
	mu       sync.Mutex // held from setting priority until the line is written
	priority journal.Priority
	out      io.Writer
}

func (p *prefixer) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(p.out, "<%d>%s", p.priority, line)
	return len(line), err
}

type journalHandler struct {
	slog.Handler
	out *prefixer
}

func (h journalHandler) Handle(ctx context.Context, record slog.Record) error {
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	switch {
	case record.Level >= slog.LevelError:
		h.out.priority = journal.PriErr
	case record.Level >= slog.LevelWarn:
		h.out.priority = journal.PriWarning
	default:
		h.out.priority = journal.PriInfo
	}
	return h.Handler.Handle(ctx, record)
}

func (h journalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return journalHandler{h.Handler.WithAttrs(attrs), h.out}
}

func (h journalHandler) WithGroup(name string) slog.Handler {
	return journalHandler{h.Handler.WithGroup(name), h.out}
}
