package uplink

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/tenon-project/tenon/internal/fleet"
)

// The frames between tenond and its courier.
const (
	frameAccess  = 'A' // first, to the courier
	framePublish = 'P' // to the courier, which answers with frameDone
	frameDone    = 'D' // the text of an error, or nothing
	frameReceipt = 'R'
	framePolicy  = 'L'

	maxFrame = 2 << 20
	// courierTimeout is well past the time that the courier gives a broker.
	courierTimeout = 30 * time.Second
)

func writeFrame(w io.Writer, kind byte, payload []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...))
	return err
}

func readFrame(r io.Reader) (kind byte, payload []byte, err error) {
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxFrame {
		return 0, nil, fmt.Errorf("a message of %d bytes is past the limit", size)
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(r, payload)
	return head[0], payload, err
}

// A Courier is a [fleet.Line] through a process of its own, which has no
// privilege and no key but the login. A broker can do no worse than crash it,
// and the next message starts another. It is not safe for concurrent use.
type Courier struct {
	Program string
	Access  fleet.Access
	Inbox   fleet.Inbox

	process *exec.Cmd
	input   io.WriteCloser
	done    chan string // closed once the process's output has ended
}

func (c *Courier) start() error {
	process := exec.Command(c.Program, "courier")
	process.Stderr, process.Dir = os.Stderr, "/"
	input, err := process.StdinPipe()
	if err != nil {
		return err
	}
	output, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	c.process, c.input, c.done = process, input, make(chan string, 1)
	go c.listen(bufio.NewReader(output), c.done)
	access, _ := json.Marshal(c.Access) // text always encodes
	return writeFrame(input, frameAccess, access)
}

func (c *Courier) listen(output io.Reader, done chan<- string) {
	defer close(done)
	for {
		switch kind, payload, err := readFrame(output); {
		case err != nil:
			return
		case kind == frameReceipt:
			c.Inbox.Receipts.Put(payload)
		case kind == framePolicy:
			c.Inbox.Policies.Put(payload)
		default:
			done <- string(payload[:min(len(payload), 1024)])
		}
	}
}

// Publish implements [fleet.Line].
func (c *Courier) Publish(ctx context.Context, message []byte) error {
	if c.process == nil {
		if err := c.start(); err != nil {
			c.Close()
			return fmt.Errorf("start %s: %w", c.Program, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, courierTimeout)
	defer cancel()
	process := c.process.Process
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })() // which ends both waits
	err := writeFrame(c.input, framePublish, message)
	failure, alive := "", false
	if err == nil {
		failure, alive = <-c.done
	}
	if !alive {
		c.Close()
		return errors.New("the process that speaks to the broker has ended")
	}
	if failure != "" {
		return errors.New(failure)
	}
	return nil
}

// Close ends the process.
func (c *Courier) Close() {
	if c.process == nil {
		return
	}
	_ = c.process.Process.Kill() // it may have ended already
	_ = c.process.Wait()
	for range c.done { //nolint:revive // drained so that listen can end
	}
	c.process = nil
}

// ServeCourier is the other end of a [Courier]. It returns when in ends.
func ServeCourier(ctx context.Context, in io.Reader, out io.Writer, dial func(fleet.Access, fleet.Inbox) (fleet.Line, error)) error {
	var access fleet.Access
	if _, payload, err := readFrame(in); err != nil || json.Unmarshal(payload, &access) != nil {
		return errors.New("only tenond starts a courier")
	}
	var writing sync.Mutex
	send := func(kind byte, payload []byte) {
		writing.Lock()
		defer writing.Unlock()
		if len(payload) <= maxFrame {
			_ = writeFrame(out, kind, payload) // if tenond has gone, in ends too
		}
	}
	inbox := fleet.NewInbox()
	for kind, slot := range map[byte]fleet.Slot{frameReceipt: inbox.Receipts, framePolicy: inbox.Policies} {
		go func() {
			for message := range slot {
				send(kind, message)
			}
		}()
	}
	line, dialErr := dial(access, inbox)
	for {
		_, message, err := readFrame(in)
		if err != nil {
			return nil
		}
		if err = dialErr; err == nil {
			err = line.Publish(ctx, message)
		}
		if err != nil {
			send(frameDone, []byte(err.Error()))
		} else {
			send(frameDone, nil)
		}
	}
}
