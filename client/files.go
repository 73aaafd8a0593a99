package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"iter"
	"time"
)

// A FileRequest names a path on the service's host. The caller reaches it only
// if an agent that they may use could.
type FileRequest struct {
	// Path is absolute, and has no "..".
	Path string `json:"path"`
	// Agent, if set, is the only one whose rules are tried.
	Agent string `json:"agent,omitempty"`
	// Workspace is what the rules are resolved for, by default the directory
	// that is listed or that holds the file.
	Workspace string `json:"workspace,omitempty"`
	// Home is the caller's, for a local uid that the system does not know.
	Home string `json:"home,omitempty"`
}

// A FileEntry is one name in a directory.
type FileEntry struct {
	Name string `json:"name"`
	// Type is "file", "directory", "link" or "other".
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
}

// An UploadRequest carries one part of a file.
type UploadRequest struct {
	FileRequest
	// Upload is up to 32 letters and digits that the parts of one file share.
	Upload string `json:"upload"`
	Offset int64  `json:"offset"`
	Data   []byte `json:"data"`
	// Last puts the whole in the file's place. Abandon throws it away.
	Last    bool `json:"last,omitempty"`
	Abandon bool `json:"abandon,omitempty"`
}

// ListDir yields a directory's entries, in order.
func (c *Client) ListDir(ctx context.Context, req FileRequest) iter.Seq2[FileEntry, error] {
	return flatten(items[[]FileEntry](ctx, c, "fs/list_dir", req))
}

// Download copies a file to w.
func (c *Client) Download(ctx context.Context, req FileRequest, w io.Writer) error {
	for data, err := range items[[]byte](ctx, c, "fs/download", req) {
		if err == nil {
			_, err = w.Write(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Upload makes or replaces a file, which changes only once all of r has arrived.
func (c *Client) Upload(ctx context.Context, req FileRequest, r io.Reader) error {
	part, buffer := UploadRequest{FileRequest: req, Upload: rand.Text()}, make([]byte, 1<<20)
	for !part.Last {
		n, err := io.ReadFull(r, buffer)
		part.Data, part.Last = buffer[:n], errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err == nil || part.Last {
			err = c.conn.Call(ctx, "fs/upload", part, nil)
		}
		if err != nil {
			if part.Offset > 0 {
				_ = c.conn.Call(ctx, "fs/upload", UploadRequest{FileRequest: req, Upload: part.Upload, Abandon: true}, nil)
			}
			return err
		}
		part.Offset += int64(n)
	}
	return nil
}
