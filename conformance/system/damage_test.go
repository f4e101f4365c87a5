package system

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"parley.example/parley/internal/testenv"
)

func TestADamagedStoreStopsServeAndFsck(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	booked := s.status("book", "--for=1m")
	s.kill()
	path := filepath.Join(s.dir, "data", "parley.db")
	good := testenv.Read(t, path)
	used := len(bytes.TrimRight(good, "\x00"))
	for _, file := range [][]byte{
		nil,
		good[:used/2],
		append(make([]byte, 8192), good[8192:]...),
		bytes.ReplaceAll(good, []byte(booked.ID), bytes.Repeat([]byte("0"), len(booked.ID))),
	} {
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		for _, command := range []string{"serve", "fsck"} {
			s.expect(1, `parley.db: the file is damaged .*parley restore`, command+" --config "+s.configFile())
		}
	}
}
