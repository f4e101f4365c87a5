package server

import (
	"cmp"
	"context"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/agent"
	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
)

const (
	binaryType   = "application/octet-stream"
	filesPerPage = 1000
	// stallTime is how long a transfer may stand still. Its other end may first read all that it has, for the checksum.
	stallTime = 10 * time.Minute
)

func (s *server) fileRoutes() []route {
	return []route{
		{"GET", "/v1/uploads/{sha256}", clients, s.getUpload},
		{"PUT", "/v1/uploads/{sha256}", clients, s.putUpload},
		{"GET", "/v1/agreements/{id}/files", holders, s.own(s.listFiles)},
		{"GET", "/v1/agreements/{id}/tasks/{task}/files/{path:.+}", holders, s.own(s.downloadFile)},
		{"GET", agent.Folder + agent.Streams, agents, s.getStream},
		{"PUT", agent.Folder + agent.Streams, agents, s.putStream},
		{"GET", agent.MembersFolder + "{member}/" + agent.Streams, clients, s.getStream},
		{"PUT", agent.MembersFolder + "{member}/" + agent.Streams, clients, s.putStream},
	}
}

// flow is a request's body and its answer, for as long as either keeps moving and the service is not stopping.
type flow struct {
	http.ResponseWriter
	body    io.Reader
	service context.Context
	sent    int64
}

func (s *server) flowOf(c *call) *flow {
	return &flow{ResponseWriter: c.writer, body: c.request.Body, service: s.Streams}
}

func (f *flow) Read(data []byte) (int, error) {
	if err := f.service.Err(); err != nil {
		return 0, err
	}
	_ = http.NewResponseController(f.ResponseWriter).SetReadDeadline(time.Now().Add(stallTime)) // not every writer has deadlines
	return f.body.Read(data)
}

func (f *flow) Write(data []byte) (int, error) {
	if err := f.service.Err(); err != nil {
		return 0, err
	}
	_ = http.NewResponseController(f.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTime))
	n, err := f.ResponseWriter.Write(data)
	f.sent += int64(n)
	return n, err
}

// ReadFrom gives io.Copy a larger buffer than its own.
func (f *flow) ReadFrom(content io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{f}, content, make([]byte, streamBuffer))
}

func (s *server) getUpload(c *call) error {
	c.preferJSON()
	return answer[api.Upload](c, http.StatusOK)(s.Files.Upload(c.client.Name, c.pathValue("sha256")))
}

func (c *call) takeBytes(name, otherwise string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(c.take(name), otherwise), 10, 64)
	if err != nil || n < 0 {
		return 0, agreement.Malformed.In(name, "it must be a number of bytes")
	}
	return n, nil
}

func (s *server) putUpload(c *call) error {
	c.preferJSON()
	offset, err := c.takeBytes("offset", "0")
	if err != nil {
		return err
	}
	length := c.request.ContentLength
	if length < 0 {
		return agreement.Malformed.Fault("an upload needs a Content-Length")
	}
	if err := s.linger(c); err != nil {
		return err
	}
	upload, err := s.Files.Receive(c.client.Name, c.pathValue("sha256"), offset, offset+length, s.flowOf(c))
	if err != nil && s.Streams.Err() != nil {
		return agreement.Unavailable.Fault("the service is stopping; what has arrived is kept")
	}
	return answer[api.Upload](c, http.StatusOK)(upload, err)
}

func (s *server) listFiles(c *call, id string) error {
	files, cursor, err := s.Files.List(id, c.take("after"), filesPerPage)
	if err != nil {
		return err
	}
	var next url.Values
	if cursor != "" {
		next = url.Values{"after": {cursor}}
	}
	c.request.Header.Set("Accept", jsonType)
	return replyPage(c, files, next, nil)
}

func (s *server) downloadFile(c *call, id string) error {
	c.preferJSON()
	if err := s.linger(c); err != nil {
		return err
	}
	content, file, err := s.Files.Open(c.context(), id, c.pathValue("task"), c.pathValue("path"))
	if err != nil {
		return err
	}
	defer content.Close()
	header := c.writer.Header()
	header.Set("Content-Type", binaryType)
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(file.Path)}))
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "private, no-cache")
	header.Set("ETag", strconv.Quote(file.SHA256))
	answer := s.flowOf(c)
	http.ServeContent(answer, c.request, "", time.Time{}, content)
	// A range that is open at its end is a download that goes on.
	wanted := c.request.Header.Get("Range")
	complete := header.Get("Content-Length") == strconv.FormatInt(answer.sent, 10) && (wanted == "" || strings.HasSuffix(wanted, "-"))
	if !complete {
		return nil
	}
	if err := s.Files.NoteFetched(id, file.Task, file.Path); err != nil {
		s.Log.Warn("cannot note that a file was fetched", "agreement", id, "error", err)
	}
	return nil
}

// takeStream returns the stream that a command has named to the caller, who is an agent or a worker.
func (s *server) takeStream(c *call) (adapters.Stream, error) {
	c.preferJSON()
	link, err := s.link(c)
	if err != nil {
		return adapters.Stream{}, err
	}
	stream := link.TakeStream(c.query.Get("stream"))
	if c.request.Method == http.MethodGet && stream.In == nil || c.request.Method == http.MethodPut && stream.Out == nil {
		return stream, agreement.NotFound.Fault("no transfer waits for that stream")
	}
	return stream, nil
}

// streamBuffer is large enough that a fast transfer is not bound by its system calls.
const streamBuffer = 256 << 10

func (s *server) getStream(c *call) error {
	stream, err := s.takeStream(c)
	if err != nil {
		return err
	}
	c.writer.Header().Set("Content-Type", binaryType)
	c.writer.Header().Set("X-Accel-Buffering", "no")
	_, _ = s.flowOf(c).ReadFrom(stream.In) // the receiver knows how much to expect
	return nil
}

func (s *server) putStream(c *call) error {
	stream, err := s.takeStream(c)
	if err != nil {
		return err
	}
	if _, err := io.CopyBuffer(stream.Out, s.flowOf(c), make([]byte, streamBuffer)); err != nil {
		return agreement.Unavailable.Fault("the transfer was cut")
	}
	c.writer.WriteHeader(http.StatusNoContent)
	return nil
}
