package files

import (
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/partial"
	"parley.example/parley/internal/store"
)

// users has each live agreement that has files, by its id.
const users store.Table[user] = "file-users"

// user is an agreement, with the checksums of the uploads that it needs.
type user struct {
	Owner   string   `json:"owner"`
	Uploads []string `json:"uploads,omitempty"`
}

func (s *Service) uploadPath(client, sha256 string) (string, error) {
	if err := s.Available(); err != nil {
		return "", err
	}
	if !agreement.IsSHA256(sha256) {
		return "", agreement.Malformed.In("sha256", "it must be 64 hexadecimal digits in lower case")
	}
	if s.config.Unshared {
		return "", agreement.Forbidden.Fault("this service has replicas, and a takeover would lose an upload: its admin must set files.folder to a folder that they share")
	}
	return s.depot.uploadPath(client, sha256), nil
}

// Upload says how much the service has of one of a client's uploads. If that is all of it, the file is kept a while longer.
func (s *Service) Upload(client, sha256 string) (api.Upload, error) {
	path, err := s.uploadPath(client, sha256)
	if err != nil {
		return api.Upload{}, err
	}
	upload := api.Upload{SHA256: sha256}
	upload.Received, upload.Complete = partial.Received(path)
	if !upload.Complete {
		return upload, nil
	}
	return upload, os.Chtimes(path, time.Time{}, s.config.Now())
}

// Receive takes in an upload of a size, from an offset to its end.
func (s *Service) Receive(client, checksum string, offset, size int64, content io.Reader) (api.Upload, error) {
	upload, err := s.Upload(client, checksum)
	if err != nil || upload.Complete {
		return upload, err
	}
	if offset > min(size, upload.Received) {
		return upload, agreement.WrongState.In("offset", "the service has only %d bytes", upload.Received)
	}
	path := s.depot.uploadPath(client, checksum)
	defer s.depot.pin(path)()
	if err := s.makeRoom(client, map[string]int64{path: size}); err != nil {
		return upload, err
	}
	sha := sha256.New()
	err = partial.Append(path, offset, size, content, sha)
	if errors.Is(err, partial.ErrCut) {
		return upload, agreement.Malformed.Fault("the body ended early; what has arrived is kept")
	}
	if err != nil {
		return upload, err
	}
	// Nobody else has this file, so it must outlive a power cut.
	if err := syncFile(path + partial.Suffix); err != nil {
		return s.finishedElsewhere(client, checksum, err)
	}
	err = partial.Finish(path, sha, checksum)
	if errors.Is(err, partial.ErrChecksum) {
		return upload, agreement.Invalid.In("sha256", "the content has another checksum, and is dropped; the file may have changed during the upload")
	}
	return s.finishedElsewhere(client, checksum, err)
}

// finishedElsewhere returns an upload's state, and an error unless another request has completed that upload.
func (s *Service) finishedElsewhere(client, sha256 string, err error) (api.Upload, error) {
	upload, lookErr := s.Upload(client, sha256)
	if upload.Complete {
		return upload, lookErr
	}
	return upload, errors.Join(err, lookErr)
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// makeRoom reserves room for files, by path. If there is none, it first deletes what the client can spare.
func (s *Service) makeRoom(client string, wanted map[string]int64) error {
	err := s.depot.reserve(client, wanted)
	if agreement.CodeOf(err) != agreement.OverLimit {
		return err
	}
	if err := s.sweepFolders([]string{s.depot.clientFolder(client)}, 0); err != nil {
		return err
	}
	return s.depot.reserve(client, wanted)
}

// Retain adds to a batch that an agreement has files, and needs some uploads for as long as it is live.
func Retain(b *store.Batch, id, owner string, uploads []string) {
	users.Put(b, id, &user{Owner: owner, Uploads: slices.Compact(slices.Sorted(slices.Values(uploads)))})
}
