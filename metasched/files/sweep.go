package files

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/store"
	"parley.example/parley/negotiation"
)

const (
	sweepInterval = 5 * time.Minute
	// bookingTime is how long an upload is sure to wait for the booking that needs it.
	bookingTime = 15 * time.Minute
	// spareTime is how long a file that nothing needs is kept in case it is wanted again, if there is room.
	spareTime = time.Hour
)

// Sweep deletes the files that nothing needs, and the records of the dates that have left their series.
func (s *Service) Sweep() error {
	if err := s.sweepRecords(); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.config.Folder)
	if err != nil {
		return ignoreMissing(err)
	}
	var folders []string
	for _, entry := range entries {
		// The admin may keep other things here.
		if entry.IsDir() && clientFolderName.MatchString(entry.Name()) {
			folders = append(folders, filepath.Join(s.config.Folder, entry.Name()))
		}
	}
	return s.sweepFolders(folders, spareTime)
}

var clientFolderName = regexp.MustCompile(`^[0-9a-f]{32}$`)

func (s *Service) isLive(id string) (bool, error) {
	record, err := negotiation.ReadRecord(s.config.Store, id)
	if agreement.CodeOf(err) == agreement.NotFound {
		return false, nil
	}
	return err == nil && !record.State.Final(), err
}

func (s *Service) sweepRecords() error {
	var b store.Batch
	err := users.Each(s.config.Store, store.Range{}, func(id string, _ *user) error {
		live, err := s.isLive(id)
		if err != nil {
			return err
		}
		if !live {
			users.Delete(&b, id)
			return nil
		}
		return s.dropOrphans(&b, id)
	})
	if err != nil {
		return err
	}
	return s.config.Store.Submit(&b)()
}

// dropOrphans removes the records of the dates that a series no longer has. A result keeps its record
// until it is fetched, since its client may have no other way to it.
func (s *Service) dropOrphans(b *store.Batch, id string) error {
	made, err := s.readOutputs(store.Range{Prefix: id + "\n"})
	if err != nil || len(made) == 0 {
		return err
	}
	names, err := s.config.Tasks(id)
	if err != nil {
		return err
	}
	has := make(map[string]bool, len(names))
	for _, name := range names {
		has[name] = true
	}
	for _, o := range made {
		dropped := api.DateOf(o.Task) != "" && !has[o.Task]
		wanted := o.Result && !o.Fetched || s.awaitsFetch(o)
		if dropped && !wanted {
			outputs.Delete(b, o.key())
		}
	}
	return nil
}

func (s *Service) awaitsFetch(o *output) bool {
	// A team's machine may be gone, so all that it made waits.
	return (o.Result || o.Host != "") && !o.Fetched && s.config.Now().Sub(time.Unix(o.Made, 0)) < s.config.Keep
}

// sweepFolders deletes, in some clients' folders, the files that nothing needs and that have been idle so long.
func (s *Service) sweepFolders(folders []string, idle time.Duration) error {
	needs := needs{service: s, paths: map[string]bool{}, looked: map[string]bool{uploadsFolder: true}}
	if err := needs.addUploads(); err != nil {
		return err
	}
	var errs []error
	for _, folder := range folders {
		all, err := listFolder(folder)
		errs = append(errs, err)
		for _, f := range all {
			errs = append(errs, s.sweepFile(f, &needs, idle))
		}
	}
	return errors.Join(errs...)
}

func (s *Service) sweepFile(f stored, needs *needs, idle time.Duration) error {
	folder := filepath.Base(filepath.Dir(f.path))
	if folder == uploadsFolder {
		idle = max(idle, bookingTime)
	}
	if err := needs.addOutputs(folder); err != nil {
		return err
	}
	if needs.paths[f.path] || idle > 0 && s.config.Now().Sub(f.modified) < idle {
		return nil
	}
	return s.depot.remove(f.path)
}

// needs is the files in the depot that must stay.
type needs struct {
	service *Service
	paths   map[string]bool
	looked  map[string]bool // the agreements whose outputs are in paths
}

func (n *needs) addUploads() error {
	s := n.service
	return users.Each(s.config.Store, store.Range{}, func(id string, u *user) error {
		live, err := s.isLive(id)
		for _, sha256 := range u.Uploads {
			path := s.depot.uploadPath(u.Owner, sha256)
			n.paths[path] = n.paths[path] || live
		}
		return err
	})
}

func (n *needs) addOutputs(id string) error {
	if n.looked[id] {
		return nil
	}
	s := n.service
	live, err := s.isLive(id)
	if err != nil {
		return err
	}
	made, err := s.readOutputs(store.Range{Prefix: id + "\n"})
	if err != nil {
		return err
	}
	for _, o := range made {
		// Any other output can be had from its site again.
		n.paths[s.pathOf(o)] = s.awaitsFetch(o) || live && o.Host != "" && !o.Result
	}
	n.looked[id] = true
	return nil
}
