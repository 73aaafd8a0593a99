package client

import (
	"context"
	"time"
)

// A JobKind is one of the two kinds of work that the service runs by itself.
type JobKind string

// The kinds of [Job].
const (
	Schedule  JobKind = "schedule"  // runs at the times that Cron names
	Procedure JobKind = "procedure" // runs on request, and may wait for approval
)

// A Job is a schedule or a procedure. It belongs to its author, and each of its
// steps is an ordinary sandbox under the author's grants of that moment.
type Job struct {
	// Name is one of its own among its author's jobs of that kind.
	Name string `json:"name"`
	// Cron has five fields, or is a word such as "@daily". It is read in the
	// service's time zone, unless it starts with "CRON_TZ=ZONE ".
	Cron      string `json:"cron,omitempty"`
	Workspace string `json:"workspace"`
	// Steps run in order until one fails.
	Steps []Step `json:"steps"`
	// User is as in a [RunRequest].
	User string `json:"user,omitempty"`
	// Env is taken only over the service's own socket, and only its HOME, PATH,
	// LANG and TZ are kept.
	Env []string `json:"env,omitempty"`
}

// A Step is one command of a [Job].
type Step struct {
	Name    string `json:"name"`
	Agent   string `json:"agent,omitempty"`
	Command Words  `json:"command"`
	// Approval holds a procedure before this step until its author approves.
	Approval bool `json:"approval,omitempty"`
}

// A JobStatus is a job as the service holds it.
type JobStatus struct {
	Job
	ID        string `json:"id"`
	Principal string `json:"principal"`
	// Next is when a schedule is next due.
	Next time.Time `json:"next,omitzero"`
	// State is that of its latest run, if it has had one.
	State RunState `json:"state,omitempty"`
}

// A RunState is how far a [JobRun] has come.
type RunState string

// The states of a [JobRun].
const (
	Running   RunState = "running"
	Waiting   RunState = "waiting" // for approval
	Succeeded RunState = "succeeded"
	Failed    RunState = "failed"
)

// A JobRun is one run of a job.
type JobRun struct {
	ID      string    `json:"id"`
	State   RunState  `json:"state"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	// Reason says what it waits for, or why it failed.
	Reason string    `json:"reason,omitempty"`
	Steps  []StepRun `json:"steps,omitempty"` // those that have ended
}

// A StepRun is how one step ended.
type StepRun struct {
	Name    string `json:"name"`
	Sandbox string `json:"sandbox"`
	Status  int    `json:"status"`
	// Output is the end of its stdout and stderr: escape it before it is shown.
	Output string `json:"output,omitempty"`
}

// A JobRequest names a job by its id, or one of the caller's by its name.
type JobRequest struct {
	ID string `json:"id"`
}

// An ApproveRequest lets a waiting procedure go on, or ends its run.
type ApproveRequest struct {
	JobRequest
	// Step is the name of the step that waits.
	Step   string `json:"step"`
	Reject bool   `json:"reject,omitempty"`
}

// Jobs is the service's schedules, or its procedures.
type Jobs struct {
	client *Client
	prefix string
}

// Jobs returns the service's jobs of one kind.
func (c *Client) Jobs(kind JobKind) Jobs { return Jobs{c, string(kind) + "/"} }

// Create adds a job.
func (j Jobs) Create(ctx context.Context, job Job) (JobStatus, error) {
	return call[JobStatus](ctx, j.client, j.prefix+"create", job)
}

// Update replaces the caller's job of the same name, and keeps its history.
func (j Jobs) Update(ctx context.Context, job Job) (JobStatus, error) {
	return call[JobStatus](ctx, j.client, j.prefix+"update", job)
}

// List returns the caller's jobs, or everybody's for an administrator.
func (j Jobs) List(ctx context.Context) ([]JobStatus, error) {
	return call[[]JobStatus](ctx, j.client, j.prefix+"list", nil)
}

// Delete removes a job and its history, and ends a run that is under way.
func (j Jobs) Delete(ctx context.Context, id string) error {
	return j.client.conn.Call(ctx, j.prefix+"delete", JobRequest{id}, nil)
}

// Run starts a run now, and does not wait for it.
func (j Jobs) Run(ctx context.Context, id string) (JobRun, error) {
	return call[JobRun](ctx, j.client, j.prefix+"run", JobRequest{id})
}

// History returns a job's latest runs, oldest first.
func (j Jobs) History(ctx context.Context, id string) ([]JobRun, error) {
	return call[[]JobRun](ctx, j.client, j.prefix+"history", JobRequest{id})
}

// Approve answers a procedure that waits.
func (j Jobs) Approve(ctx context.Context, req ApproveRequest) error {
	return j.client.conn.Call(ctx, j.prefix+"approve", req, nil)
}
