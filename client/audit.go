package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/tenon-project/tenon/audit"
)

// AuditEvents is [Client.Events] for an auditor, who reads everybody's.
func (c *Client) AuditEvents(ctx context.Context, req EventsRequest) iter.Seq2[audit.Event, error] {
	return flatten(items[[]audit.Event](ctx, c, "audit/read", req))
}

// AuditStatus is the state of the service's log.
type AuditStatus struct {
	Origin string `json:"origin"`
	Key    string `json:"key"`
	// Size counts the events that the log ever held.
	Size  uint64 `json:"size"`
	Bytes int64  `json:"bytes"`
	// Error says why the log cannot record now.
	Error string `json:"error,omitempty"`
	// Lost counts the events lost since the service started.
	Lost    int64   `json:"lost"`
	Parties []Party `json:"parties,omitempty"`
}

// The roles of a [Party].
const (
	RoleAuthority = "authority"
	RoleWitness   = "witness"
	RoleSink      = "sink"
)

// A Party is a time-stamping authority, a witness or a sink.
type Party struct {
	Role string `json:"role"`
	Name string `json:"name"`
	// Position is the number of events that it has covered or received.
	Position uint64 `json:"position"`
	// Behind counts the events that wait for it, the oldest of them since Since.
	Behind uint64    `json:"behind"`
	Since  time.Time `json:"since,omitzero"`
	// Error is why the last attempt failed.
	Error string `json:"error,omitempty"`
}

// AuditStatus returns the state of the log, of its anchors and of its sinks.
func (c *Client) AuditStatus(ctx context.Context) (AuditStatus, error) {
	return call[AuditStatus](ctx, c, "audit/status", Empty{})
}

// VerifyLog has the service verify its own log. Only an export, verified
// elsewhere, convinces someone who does not trust the host.
func (c *Client) VerifyLog(ctx context.Context, trust audit.Trust) (*audit.Result, error) {
	return call[*audit.Result](ctx, c, "audit/verify", trust)
}

// A Checkpoint is a signed note in the C2SP tlog-checkpoint format.
type Checkpoint struct {
	Note string `json:"note"`
}

// Checkpoint returns a checkpoint of every event so far, to keep off the host.
func (c *Client) Checkpoint(ctx context.Context) (Checkpoint, error) {
	return call[Checkpoint](ctx, c, "audit/checkpoint", Empty{})
}

// RotateLogKey hands the log over to a new signing key.
func (c *Client) RotateLogKey(ctx context.Context) (AuditStatus, error) {
	return call[AuditStatus](ctx, c, "audit/rotate", Empty{})
}

// An ExportRequest says what a bundle is to show. The zero value is the whole log.
type ExportRequest struct {
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	Sandbox   string    `json:"sandbox,omitempty"`
	Principal string    `json:"principal,omitempty"`
	// Machine is a host in the mirror of a fleet, or [WholeFleet]. Empty means the
	// service's own log.
	Machine string `json:"machine,omitempty"`
	// Checkpoints are those that the bundle will be verified against.
	Checkpoints []string `json:"checkpoints,omitempty"`
}

// An ExportReply says what a bundle shows, and what it cannot prove.
type ExportReply struct {
	Events uint64   `json:"events"`
	Notes  []string `json:"notes,omitempty"`
}

// Export writes to w a bundle that [audit.Verify] checks.
func (c *Client) Export(ctx context.Context, request ExportRequest, w io.Writer) (reply ExportReply, err error) {
	stream, err := c.conn.Open(ctx, "audit/export", request)
	if err != nil {
		return reply, err
	}
	defer stream.Close()
	for err == nil {
		var chunk []byte
		if _, err = stream.Next(&chunk); errors.Is(err, io.EOF) {
			err = stream.Reply(&reply)
			return reply, err
		} else if err == nil {
			_, err = w.Write(chunk)
		}
	}
	return reply, err
}
