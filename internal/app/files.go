package app

import (
	"cmp"
	"fmt"
	"path/filepath"
	"time"

	"parley.example/parley/adapters"
	"parley.example/parley/metasched/files"
	"parley.example/parley/metasched/sites"
	"parley.example/parley/metasched/timetable"
)

const (
	defaultFileQuota = 20e9
	defaultFileKeep  = 7 * 24 * time.Hour
)

type filesConfig struct {
	Folder string  `yaml:"folder"`
	Quota  size    `yaml:"quota"`
	Keep   keeping `yaml:"keep"`
}

func (c *Config) fileSettings() files.Settings {
	return files.Settings{
		Folder:   cmp.Or(c.Files.Folder, filepath.Join(c.Data, "files")),
		Unshared: c.Store != "" && c.Files.Folder == "",
		Quota:    cmp.Or(int64(c.Files.Quota), defaultFileQuota),
		Keep:     cmp.Or(time.Duration(c.Files.Keep), defaultFileKeep),
	}
}

func (p Parts) openFiles(directory *sites.Directory) *files.Service {
	return files.New(files.Config{
		Settings: p.Files,
		Store:    p.Store,
		Site:     func(name string) (adapters.Folders, error) { return foldersAt(directory, name) },
		Tasks:    p.taskNames,
		Now:      p.Now,
		Log:      p.Log,
	})
}

func foldersAt(directory *sites.Directory, name string) (adapters.Folders, error) {
	if err := directory.Guard.MayChange(); err != nil {
		return nil, err
	}
	site := directory.Find(name)
	if site == nil {
		return nil, fmt.Errorf("there is no longer a site %s", name)
	}
	folders, ok := site.Executor.(adapters.Folders)
	if !ok {
		return nil, fmt.Errorf("%w: %s moves no files", adapters.ErrStaging, name)
	}
	return folders, nil
}

func (p Parts) taskNames(id string) ([]string, error) {
	tasks, err := timetable.ReadTasks(p.Store, id)
	names := make([]string, len(tasks))
	for i, task := range tasks {
		names[i] = task.Name
	}
	return names, err
}
