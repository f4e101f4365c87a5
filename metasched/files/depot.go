package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/partial"
)

const (
	// uploadsFolder stands beside the folders of a client's agreements.
	uploadsFolder = "uploads"
	// spareDisk is the room that files leave on their disk, which the store may share.
	spareDisk = 512 << 20
)

// depot is the service's folder of files: CLIENT/uploads/SHA256 and CLIENT/AGREEMENT/OUTPUT.
// No name in it is of a client's choosing.
type depot struct {
	folder string
	quota  int64

	mu sync.Mutex
	// sizes has what each file counts for, by its client's folder and its path. A client's are read when first needed.
	sizes map[string]map[string]int64
	pins  map[string]int // by path: how many transfers are using the file
}

func newDepot(folder string, quota int64) *depot {
	return &depot{folder: folder, quota: quota, sizes: map[string]map[string]int64{}, pins: map[string]int{}}
}

// digest returns a file's name that stands for some texts.
func digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\n")))
	return hex.EncodeToString(sum[:16])
}

func (d *depot) clientFolder(client string) string { return filepath.Join(d.folder, digest(client)) }

func (d *depot) uploadPath(client, sha256 string) string {
	return filepath.Join(d.clientFolder(client), uploadsFolder, sha256)
}

// stored is a file in the depot, whole or not. Its path has no partial.Suffix.
type stored struct {
	path     string
	bytes    int64
	modified time.Time
}

// listFolder returns the files in a client's folder.
func listFolder(folder string) ([]stored, error) {
	var all []stored
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return ignoreMissing(err)
		}
		info, err := entry.Info()
		if err != nil {
			return ignoreMissing(err)
		}
		all = append(all, stored{strings.TrimSuffix(path, partial.Suffix), info.Size(), info.ModTime()})
		return nil
	})
	return all, err
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// reserve counts files at their full sizes, by path, or returns the Fault that there is no room.
// They must be in one folder, which it makes.
func (d *depot) reserve(client string, wanted map[string]int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	sizes, err := d.sizesOf(d.clientFolder(client))
	if err != nil {
		return err
	}
	var used, more int64
	for _, bytes := range sizes {
		used += bytes
	}
	for path, bytes := range wanted {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		more += min(bytes, d.quota+1) - sizes[path] // so that the sum cannot overflow
	}
	if more > 0 && used+more > d.quota {
		return agreement.OverLimit.Fault("the service keeps %s of files for each client, and has %s of yours: fetch your results, or pass large data with rclone",
			humanize.Bytes(uint64(d.quota)), humanize.Bytes(uint64(used)))
	}
	var disk syscall.Statfs_t
	if more > 0 && syscall.Statfs(d.folder, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < uint64(more+spareDisk) {
		return agreement.OverLimit.Fault("the service's disk has no room for %s more", humanize.Bytes(uint64(more)))
	}
	maps.Copy(sizes, wanted)
	return nil
}

// sizesOf needs d.mu.
func (d *depot) sizesOf(folder string) (map[string]int64, error) {
	if d.sizes[folder] != nil {
		return d.sizes[folder], nil
	}
	all, err := listFolder(folder)
	if err != nil {
		return nil, err
	}
	d.sizes[folder] = map[string]int64{}
	for _, f := range all {
		d.sizes[folder][f.path] = f.bytes
	}
	return d.sizes[folder], nil
}

// pin keeps files from being removed, until the function that it returns is called.
func (d *depot) pin(paths ...string) (unpin func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, path := range paths {
		d.pins[path]++
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		for _, path := range paths {
			d.unpin(path)
		}
	}
}

// unpin needs d.mu. A file that nobody is writing counts only for what there is of it.
func (d *depot) unpin(path string) {
	d.pins[path]--
	if d.pins[path] > 0 {
		return
	}
	delete(d.pins, path)
	if sizes := d.sizes[clientFolderOf(path)]; sizes[path] > 0 {
		sizes[path], _ = partial.Received(path)
	}
}

func clientFolderOf(path string) string { return filepath.Dir(filepath.Dir(path)) }

// remove deletes a file unless it is pinned, and its folder if that is then empty.
func (d *depot) remove(path string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pins[path] > 0 {
		return nil
	}
	delete(d.sizes[clientFolderOf(path)], path)
	err := errors.Join(ignoreMissing(os.Remove(path)), ignoreMissing(os.Remove(path+partial.Suffix)))
	_ = os.Remove(filepath.Dir(path)) // it fails if there are other files
	return err
}

// Quota says how much the service keeps of a client's files.
func (s *Service) Quota(client string) (api.Quota, error) {
	d := s.depot
	d.mu.Lock()
	defer d.mu.Unlock()
	quota := api.Quota{Name: "files.quota", Unit: api.UnitBytes, Limit: float64(d.quota)}
	sizes, err := d.sizesOf(d.clientFolder(client))
	for _, bytes := range sizes {
		quota.Used += float64(bytes)
	}
	return quota, err
}
