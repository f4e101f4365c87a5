package store

import (
	"errors"
	"fmt"
	"strconv"
)

// Format is the version of the layout of all records. A change that an older
// Parley would misread raises it. Format 2 only adds tables and fields to format 1,
// so a store of that format needs nothing but the new number.
const Format = 2

// The table of facts about the store itself, and its keys.
const (
	meta        = "meta"
	formatKey   = "format"
	restoredKey = "restored"
)

// checkFormat refuses a store that this build cannot read. It returns
// ErrNotFound for a new one.
func checkFormat(r Reader) error {
	found, err := r.Get(meta, formatKey)
	if err != nil {
		return err
	}
	return readable(string(found))
}

func readable(format string) error {
	if n, err := strconv.Atoi(format); err != nil || n < 1 || n > Format {
		return fmt.Errorf("it has format %.20s and this Parley reads up to format %d: upgrade Parley", format, Format)
	}
	return nil
}

// stamp is checkFormat for a writer, which gives a new or older store the present format.
func stamp(s Store) error {
	if err := checkFormat(s); err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	var b Batch
	b.Put(meta, formatKey, []byte(strconv.Itoa(Format)))
	return s.Submit(&b)()
}
