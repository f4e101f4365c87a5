package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/background"
	"parley.example/parley/internal/partial"
)

const (
	// transferPatience is how long a transfer waits for a service that has gone, or that has no progress to show.
	transferPatience = 2 * time.Minute
	transferPause    = 500 * time.Millisecond
)

// Progress is told how many bytes of a file have been transferred so far.
type Progress func(bytes int64)

// counted is a reader that reports its progress.
type counted struct {
	io.Reader
	bytes    int64
	progress Progress
}

func (c *counted) Read(data []byte) (int, error) {
	n, err := c.Reader.Read(data)
	c.bytes += int64(n)
	c.progress(c.bytes)
	return n, err
}

// Upload gives the service a file of some size and checksum, unless it has it. After a cut, it goes on from where that was.
func (c *Client) Upload(ctx context.Context, content io.ReaderAt, size int64, sha256 string, progress Progress) error {
	path := "/v1/uploads/" + url.PathEscape(sha256)
	// A service that is not there from the start is not waited for.
	upload, err := call[api.Upload](ctx, c, request{method: http.MethodGet, path: path})
	if err != nil || upload.Complete {
		return err
	}
	first := true
	return resume(ctx, func() (int64, error) {
		if !first {
			upload, err = call[api.Upload](ctx, c, request{method: http.MethodGet, path: path})
			if err != nil || upload.Complete {
				return 0, err
			}
		}
		first = false
		offset := min(upload.Received, size)
		body := &counted{io.NewSectionReader(content, offset, size-offset), offset, progress}
		return offset, c.put(ctx, fmt.Sprint(path, "?offset=", offset), body, size-offset)
	})
}

func (c *Client) put(ctx context.Context, path string, body io.Reader, length int64) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodPut, c.base+path, nil)
	if err != nil {
		return err
	}
	if length > 0 {
		r.Body = io.NopCloser(body)
		r.ContentLength = length
		r.Header.Set("Expect", "100-continue") // so that a refusal comes before the content goes
	}
	response, err := c.transfer(r)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// transfer makes one attempt at a request that may take any time.
func (c *Client) transfer(r *http.Request) (*http.Response, error) {
	maps.Copy(r.Header, c.Header)
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	r.Header.Set("Accept", "application/json")
	response, err := (&http.Client{Transport: c.http.HTTPClient.Transport}).Do(r)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	return nil, refusalIn(response)
}

// resume repeats an attempt at a transfer, for as long as the failures may pass and there is progress.
func resume(ctx context.Context, attempt func() (reached int64, err error)) error {
	var furthest int64
	advanced := time.Now()
	for {
		began := time.Now()
		reached, err := attempt()
		// An attempt that lasted has moved something, though the service may not have said so yet.
		if reached > furthest || time.Since(began) > transferPatience {
			furthest = max(furthest, reached)
			advanced = time.Now()
		}
		if !mayPass(err) || ctx.Err() != nil || time.Since(advanced) > transferPatience {
			return err
		}
		background.Sleep(ctx, transferPause)
	}
}

func mayPass(err error) bool {
	if problem, ok := errors.AsType[*agreement.Problem](err); ok {
		return problem.Status > http.StatusInternalServerError || problem.Status == http.StatusTooManyRequests
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || errors.Is(err, partial.ErrCut)
}

// Files yields the files that an agreement's tasks have made.
func (c *Client) Files(ctx context.Context, id string) iter.Seq2[api.File, error] {
	return list[api.File](ctx, c, agreementPath(id)+"/files", nil)
}

// Fetch downloads one of an agreement's files to a path, in a folder that exists, and replaces what is there.
// After a cut it goes on from where that was, also in a later call. The path is written only once the checksum is right.
func (c *Client) Fetch(ctx context.Context, id string, file api.File, path string, progress Progress) error {
	temporary := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%.200s.parley-%d", filepath.Base(path), file.Made.Unix()))
	address := c.base + agreementPath(id) + "/tasks/" + url.PathEscape(file.Task) + "/files/" + url.PathEscape(file.Path)
	err := resume(ctx, func() (int64, error) {
		err := c.download(ctx, address, file.Bytes, temporary, progress)
		received, _ := partial.Received(temporary)
		if problem, ok := errors.AsType[*agreement.Problem](err); ok && problem.Code == agreement.Unavailable {
			return received + c.keptBytes(ctx, id, file), err
		}
		return received + file.Bytes, err
	})
	if err != nil {
		return err
	}
	if file.Executable {
		if err := makeExecutable(temporary); err != nil {
			return err
		}
	}
	return os.Rename(temporary, path)
}

// makeExecutable lets those who may read a file run it.
func makeExecutable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode()|info.Mode()&0o444>>2)
}

// keptBytes returns how much of a file has come from its site to the service, or zero if that cannot be found out.
func (c *Client) keptBytes(ctx context.Context, id string, file api.File) int64 {
	for f, err := range c.Files(ctx, id) {
		if err != nil || f.Task == file.Task && f.Path == file.Path {
			return f.KeptBytes
		}
	}
	return 0
}

func (c *Client) download(ctx context.Context, address string, size int64, path string, progress Progress) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	received, whole := partial.Received(path)
	if whole {
		return nil
	}
	// A range cannot be empty, and the answer is needed for its checksum.
	offset := max(0, min(received, size-1))
	if offset > 0 {
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := c.transfer(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent {
		offset = 0
	}
	sha := sha256.New()
	if err := partial.Append(path, offset, size, &counted{response.Body, offset, progress}, sha); err != nil {
		return err
	}
	return partial.Finish(path, sha, strings.Trim(response.Header.Get("ETag"), `W/"`))
}
