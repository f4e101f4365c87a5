package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"parley.example/parley/agreement/client"
	"parley.example/parley/internal/server"
	"parley.example/parley/internal/store"
	"parley.example/parley/market"
	"parley.example/parley/metasched"
)

// StoreFile returns the place of the embedded store in a data folder.
func StoreFile(dataDir string) string { return filepath.Join(dataDir, "parley.db") }

// explainDamage adds the file's name and the way to restore it to an error that reports damage.
func (c *Config) explainDamage(err error) error {
	if !errors.Is(err, store.ErrDamaged) {
		return err
	}
	return fmt.Errorf(`%w. Move %s away, and run "parley restore BACKUP" with this configuration`, err, StoreFile(c.Data))
}

func (c *Config) checkStore() (err error) {
	if c.Store != "" {
		c.redis, err = store.ParseRedisAddress(c.Store)
		if err != nil {
			return fmt.Errorf("store: %w", err)
		}
	}
	if u, err := url.Parse(c.Advertise); c.Advertise != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || len(u.Path) > 1) {
		return errors.New("advertise: it must be a URL such as http://10.0.0.1:8470")
	}
	return nil
}

// Backup writes a backup of the store to w. If a service has the store, it asks that.
func (c *Config) Backup(ctx context.Context, w io.Writer) error {
	address, err := c.backUpAtRest(ctx, w)
	if !errors.Is(err, store.ErrInUse) {
		return c.explainDamage(err)
	}
	if address == "" {
		return fmt.Errorf("the store is being restored or taken over: try again: %w", err)
	}
	token, err := ReadToken(c.TokenFile)
	if err != nil {
		return fmt.Errorf("the service is running, so this needs its admin's token: %w", err)
	}
	err = FetchBackup(ctx, client.New(address, token).UseTLS(c.trustInSelf()), w)
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the store is in use, and its service cannot be reached at %s: %w", address, unreachable.Err)
	}
	return err
}

// backUpAtRest returns store.ErrInUse with the URL of the service that has the store.
func (c *Config) backUpAtRest(ctx context.Context, w io.Writer) (address string, err error) {
	backUp := func(s store.Source) error {
		if tables, err := s.Tables(); err == nil && len(tables) == 0 {
			return errors.New("the store is empty: check that the configuration is the service's")
		}
		_, err := store.Unconfirmed(s)
		if err != nil {
			return err
		}
		return store.Backup(w, s)
	}
	if c.Store != "" {
		redis, err := store.OpenRedis(ctx, c.redis)
		if err != nil {
			return "", err
		}
		defer redis.Close()
		if w, err := redis.Writer(ctx); err == nil && w.Holder != "" {
			return w.URL, store.ErrInUse
		}
		return "", redis.AtRest(ctx, func() error { return backUp(redis) })
	}
	if _, err := os.Stat(StoreFile(c.Data)); err != nil {
		return "", fmt.Errorf("there is no store: %w", err)
	}
	opened, err := store.OpenBolt(StoreFile(c.Data))
	if err != nil {
		host, port, _ := net.SplitHostPort(c.Listen) // the service has listened there
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		return c.scheme() + net.JoinHostPort(host, port), err
	}
	if err := opened.Checked(); err != nil {
		return "", errors.Join(err, opened.Close())
	}
	return "", errors.Join(backUp(opened), opened.Close())
}

// FetchBackup writes a running service's backup to w, and checks it on the way.
func FetchBackup(ctx context.Context, service *client.Client, w io.Writer) error {
	body, err := service.Download(ctx, server.BackupPath)
	if err != nil {
		return err
	}
	defer body.Close()
	return store.CheckBackup(io.TeeReader(body, w))
}

// Restore fills the store, which must be empty, from a backup.
func (c *Config) Restore(ctx context.Context, backup io.ReadSeeker) (err error) {
	if err := store.CheckBackup(backup); err != nil {
		return err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return err
	}
	var opened store.Database
	if c.Store == "" {
		if err := os.MkdirAll(c.Data, 0o700); err != nil {
			return err
		}
		opened, err = store.OpenBolt(StoreFile(c.Data))
	} else {
		var redis *store.Redis
		redis, err = store.OpenRedis(ctx, c.redis)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, redis.Resign(context.WithoutCancel(ctx)), redis.Close()) }()
		opened, err = redis.Acquire(ctx, "")
	}
	if err != nil {
		return c.explainDamage(err)
	}
	defer context.AfterFunc(ctx, func() { _ = opened.Close() })()
	return errors.Join(store.Restore(opened, backup), opened.Close())
}

// Audit returns the breaches of the invariants in a backup. It works on a copy in dir.
func (c *Config) Audit(ctx context.Context, backup io.Reader, dir string) (breaches, err error) {
	sites, err := c.sites()
	if err != nil {
		return nil, err
	}
	copied, err := store.OpenBolt(StoreFile(dir))
	if err != nil {
		return nil, err
	}
	if err := store.Restore(copied, backup); err != nil {
		return nil, errors.Join(err, copied.Close())
	}
	breaches = errors.Join(metasched.Audit(ctx, copied, sites, time.Now().Unix()), market.Audit(copied))
	return breaches, copied.Close()
}
