//go:build linux || darwin

package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tenon-project/tenon/client"
	"github.com/tenon-project/tenon/enforcer"
	"github.com/tenon-project/tenon/internal/terminal"
)

// Statuses that Tenon gives in place of a command's own.
const (
	// StatusFailed is Tenon's own failure.
	StatusFailed = 125
	statusKilled = 128 + int(unix.SIGKILL)
)

// A process is one command in a sandbox, and the engine's ends of its streams.
type process struct {
	sandbox  *Sandbox
	detached bool
	direct   bool // the session holds a stream itself
	updates  *backlog

	running *enforcer.Process // nil if the program could not be run
	master  *os.File          // for the session to take, if the terminal is direct
	pty     *terminal.Pty     // if the terminal is relayed
	stdin   *os.File          // if it is relayed
	outputs []*terminal.Output
	copying sync.WaitGroup

	exit client.Exit // final once updates has ended
}

// start runs the command. A program that cannot be run is no error, but a
// process that has already ended.
func (p *process) start(command client.Command, env []string) error {
	spec := enforcer.Command{Args: command.Args, Env: env, Umask: 0o022, Stdio: command.Files}
	p.direct = command.Terminal.Direct || slices.Contains(command.Streams[:], client.Passed)
	if command.Umask != nil {
		spec.Umask = *command.Umask & 0o777
	}
	if slices.Contains(command.Streams[:], client.OnTerminal) {
		spec.Terminal = &enforcer.WindowSize{Rows: command.Terminal.Rows, Cols: command.Terminal.Columns}
		spec.Modes = terminal.ModesOf(command.Terminal)
	}
	for i, stream := range command.Streams {
		if stream != client.Relayed {
			continue
		}
		inner, err := p.relay(i)
		if err != nil {
			return err
		}
		defer inner.Close()
		spec.Stdio[i] = inner
	}
	running, err := p.sandbox.confined.Start(spec)
	if refused, ok := errors.AsType[*enforcer.ExecError](err); ok {
		p.exit = client.Exit{Status: refused.Status, Reason: err.Error()}
		return nil
	}
	if err != nil {
		return err
	}
	p.running = running
	switch {
	case spec.Terminal == nil:
	case command.Terminal.Direct:
		p.master = running.Terminal()
	default:
		if p.pty, err = terminal.NewPty(running.Terminal()); err != nil {
			return errors.Join(err, running.Signal(unix.SIGKILL))
		}
		p.copyOutput(p.pty.Output, func(data []byte) client.Update { return client.Update{Terminal: data} })
	}
	return nil
}

// relay makes a pipe for one stream, and returns the command's end.
func (p *process) relay(stream int) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// Opening /dev/stdout opens the pipe again, which takes its owner's rights.
	if err := reader.Chown(int(p.sandbox.account.UID), -1); err != nil {
		return nil, errors.Join(err, reader.Close(), writer.Close())
	}
	inner := writer
	switch stream {
	case unix.Stdin:
		p.stdin, inner = writer, reader
	case unix.Stdout:
		p.copyOutput(terminal.NewOutput(reader), func(data []byte) client.Update { return client.Update{Stdout: data} })
	case unix.Stderr:
		p.copyOutput(terminal.NewOutput(reader), func(data []byte) client.Update { return client.Update{Stderr: data} })
	}
	return inner, unix.SetNonblock(int(inner.Fd()), false)
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func (p *process) copyOutput(from *terminal.Output, update func([]byte) client.Update) {
	p.outputs = append(p.outputs, from)
	var to io.Writer = writerFunc(func(data []byte) { p.updates.add(update(bytes.Clone(data))) })
	p.copying.Go(func() { _, _ = from.WriteTo(to) })
}

// wait returns when the command has ended, with an error if init went first.
func (p *process) wait() (status enforcer.Status, err error) {
	for p.running != nil {
		if status, err = p.running.Wait(); err != nil {
			p.exit.Status = statusKilled
			break
		}
		if !status.Stopped {
			p.exit.Status = status.Code
			break
		}
		if p.detached {
			_ = p.running.SignalGroup(unix.SIGCONT) // it has no shell to continue it
		} else {
			p.copying.Go(func() { p.updates.add(client.Update{Stopped: true}) })
		}
	}
	return status, err
}

// finish delivers the last output, and then the exit.
func (p *process) finish() {
	for _, output := range p.outputs {
		output.Finish()
	}
	if p.stdin != nil {
		p.stdin.Close()
	}
	p.copying.Wait()
	for _, output := range p.outputs {
		output.Close()
	}
	p.updates.end()
}

// signal sends the named signal as a terminal would, or else as kill(1) would.
func (p *process) signal(name string) error {
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if number, err := strconv.ParseUint(name, 10, 6); err == nil {
		sig = unix.Signal(number)
	}
	switch {
	case sig == 0:
		return fmt.Errorf("%q is not a signal\nhint: name one such as TERM, INT or HUP", name)
	case p.running == nil:
		return nil
	case sig == unix.SIGINT, sig == unix.SIGQUIT, sig == unix.SIGHUP, sig == unix.SIGTSTP, sig == unix.SIGCONT:
		return p.running.SignalGroup(sig)
	}
	return p.running.Signal(sig)
}
