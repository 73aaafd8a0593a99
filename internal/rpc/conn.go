package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
)

// streamBuffer is how many unread items a stream holds before it holds up its
// connection.
const streamBuffer = 64

// ErrClosed is wrapped by the error of a call whose connection went.
var ErrClosed = errors.New("the connection to the service was lost")

// ErrUnsent is an [ErrClosed] for a call that the service cannot have had.
var ErrUnsent = fmt.Errorf("%w", ErrClosed)

// A Conn is the calling side of a connection. It is safe for concurrent use.
type Conn struct {
	transport Transport
	done      chan struct{}
	err       error // set before done is closed

	mu      sync.Mutex // guards lastID and streams
	lastID  uint64
	streams map[string]*Stream
}

// NewConn starts reading replies from t, which it then owns.
func NewConn(t Transport) *Conn {
	c := &Conn{transport: t, done: make(chan struct{}), streams: map[string]*Stream{}}
	go func() {
		err := c.read()
		if refusal, ok := errors.AsType[*Error](err); ok {
			c.err = refusal
		} else {
			c.err = fmt.Errorf("%w: %s", ErrClosed, err.Error()) // never io.EOF, which ends a stream well
		}
		t.Close()
		close(c.done)
	}()
	return c
}

// Close ends the connection and every call on it.
func (c *Conn) Close() error { return c.transport.Close() }

// Done is closed once the connection has gone.
func (c *Conn) Done() <-chan struct{} { return c.done }

type delivery struct {
	value json.RawMessage
	files []*os.File
	err   *Error
	last  bool
}

func (c *Conn) read() error {
	for {
		data, err := c.transport.Read()
		if err != nil {
			return err
		}
		var m struct {
			message
			Params reference `json:"params"`
		}
		if err := json.Unmarshal(data, &m); err != nil {
			return err
		}
		files, err := c.transport.Files(m.Files)
		if err != nil {
			return err
		}
		switch {
		case m.Method == methodItem:
			c.deliver(m.Params.ID, delivery{value: m.Params.Value, files: files})
		case m.Error != nil && string(m.ID) == "null":
			return m.Error
		default:
			c.deliver(m.ID, delivery{value: m.Result, files: files, err: m.Error, last: true})
		}
	}
}

func (c *Conn) deliver(id json.RawMessage, d delivery) {
	c.mu.Lock()
	s := c.streams[string(id)]
	if d.last {
		delete(c.streams, string(id))
	}
	c.mu.Unlock()
	if s == nil {
		CloseFiles(d.files)
		return
	}
	select {
	case s.deliveries <- d:
	case <-s.ctx.Done():
		CloseFiles(d.files)
	}
}

// Call makes a call and decodes its reply into result, unless that is nil.
// The caller keeps the files that it passes.
func (c *Conn) Call(ctx context.Context, method string, params, result any, files ...*os.File) error {
	s, err := c.Open(ctx, method, params, files...)
	if err != nil {
		return err
	}
	defer s.Close()
	for {
		files, err := s.Next(nil)
		CloseFiles(files)
		if errors.Is(err, io.EOF) {
			return s.Reply(result)
		}
		if err != nil {
			return err
		}
	}
}

// A Stream is a call that sends items before its reply. One goroutine reads
// it; any may close it.
type Stream struct {
	conn       *Conn
	id         string
	ctx        context.Context
	cancel     context.CancelFunc
	deliveries chan delivery
	reply      *delivery
}

// Open starts a call, which lasts until its reply, Close, or the end of ctx.
func (c *Conn) Open(ctx context.Context, method string, params any, files ...*os.File) (*Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &Stream{conn: c, deliveries: make(chan delivery, streamBuffer)}
	s.ctx, s.cancel = context.WithCancel(ctx)
	c.mu.Lock()
	c.lastID++
	s.id = strconv.FormatUint(c.lastID, 10)
	c.streams[s.id] = s
	c.mu.Unlock()

	if err := s.request(method, params, files); err != nil {
		s.forget()
		s.cancel()
		return nil, err
	}
	context.AfterFunc(s.ctx, func() {
		if s.forget() {
			// If this fails the connection has gone, which cancels too.
			_ = c.transport.Write([]byte(`{"jsonrpc":"2.0","method":"`+methodCancel+`","params":{"id":`+s.id+`}}`), nil)
		}
	})
	return s, nil
}

func (s *Stream) request(method string, params any, files []*os.File) error {
	if params == nil {
		params = struct{}{}
	}
	data, err := encode(`"id":`+s.id+`,"method":`+strconv.Quote(method), "params", params, "", len(files))
	if err != nil {
		return err
	}
	if len(data) >= MaxRequest {
		return Errorf(Limited, "%s: the request is over the limit of %d MiB", method, MaxRequest>>20)
	}
	if err := s.conn.transport.Write(data, files); err != nil {
		return fmt.Errorf("%w: %s", ErrUnsent, err.Error())
	}
	return nil
}

// forget reports whether the call was still waiting for its reply.
func (s *Stream) forget() bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	_, waiting := s.conn.streams[s.id]
	delete(s.conn.streams, s.id)
	return waiting
}

// Next decodes the next item into item, and returns the files that came with
// it, which the caller then owns. After the last item it returns the call's
// error, or the reply's files and io.EOF.
func (s *Stream) Next(item any) ([]*os.File, error) {
	var files []*os.File
	if s.reply == nil {
		d, err := s.wait()
		if err != nil {
			return nil, err
		}
		if !d.last {
			return d.files, decode(d.value, item)
		}
		s.reply, files = &d, d.files
	}
	if s.reply.err != nil {
		return files, s.reply.err
	}
	return files, io.EOF
}

func (s *Stream) wait() (delivery, error) {
	select {
	case d := <-s.deliveries:
		return d, nil
	case <-s.ctx.Done():
		return delivery{}, s.ctx.Err()
	case <-s.conn.done:
	}
	select {
	case d := <-s.deliveries: // it came before the connection went
		return d, nil
	default:
		return delivery{}, s.conn.err
	}
}

// Reply decodes the call's result, once Next has returned io.EOF.
func (s *Stream) Reply(result any) error {
	if s.reply == nil || s.reply.err != nil {
		return errors.New("the call has no result")
	}
	return decode(s.reply.value, result)
}

// Close cancels the call if it is still running.
func (s *Stream) Close() { s.cancel() }

func decode(value json.RawMessage, into any) error {
	if into == nil {
		return nil
	}
	if err := json.Unmarshal(value, into); err != nil {
		return fmt.Errorf("read the service's answer: %w", err)
	}
	return nil
}
