package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

// ErrDamaged reports a store file that is not as Parley left it.
var ErrDamaged = errors.New("the file is damaged")

// damaged returns an ErrDamaged with its evidence.
func damaged(evidence error) error { return fmt.Errorf("%w (%.200s)", ErrDamaged, evidence.Error()) }

// guarded calls use, which reads the mapped file. On a bad page bbolt panics, and
// past the file's end it faults. Both become an ErrDamaged.
func guarded(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = damaged(errors.New("a page is past its end, or cannot be read"))
		default:
			err = damaged(fmt.Errorf("%v", cause))
		}
	}()
	return use()
}

// checkOutline refuses a file that is cut short or has lost one of its two header
// pages. Without the newer header, bbolt would silently go back by one transaction.
func checkOutline(tx *bbolt.Tx, file *os.File) error {
	const magic, magicOffset = 0xED0CDAED, 16
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return damaged(fmt.Errorf("it has %d of its %d bytes", info.Size(), tx.Size()))
	}
	for page := range 2 {
		var found [4]byte
		if _, err := file.ReadAt(found[:], int64(page*tx.DB().Info().PageSize+magicOffset)); err != nil {
			return err
		}
		if binary.NativeEndian.Uint32(found[:]) != magic {
			return damaged(fmt.Errorf("page %d is not a header", page))
		}
	}
	return nil
}

// checkFreePages compares the list of free pages with the pages in use. No write may be under way.
func checkFreePages(tx *bbolt.Tx) error {
	var first error
	for err := range tx.Check() {
		first = cmp.Or(first, err)
	}
	if first != nil {
		return damaged(first)
	}
	return nil
}

// checksum is the sum of a hash of each record. A write adjusts it without reading
// the other records. It is needed because bbolt has checksums only for its headers.
type checksum uint64

// checksumBucket holds the checksum, and the id of the transaction that wrote it. It is no table.
const checksumBucket, checksumKey = "\x00checksum", "all"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksumOf returns a record's part of the sum. A nil value is no record.
func checksumOf(table, key, value []byte) checksum {
	if value == nil {
		return 0
	}
	sum := crc32.Checksum(table, castagnoli)
	sum = crc32.Update(sum, castagnoli, key)
	return checksum(crc32.Update(sum, castagnoli, value))
}

// storedChecksum reports false if the last transaction left none, as those of the first release do.
func storedChecksum(tx *bbolt.Tx) (checksum, bool) {
	bucket := tx.Bucket([]byte(checksumBucket))
	if bucket == nil || bucket.Sequence() != uint64(tx.ID()) {
		return 0, false
	}
	return checksum(binary.BigEndian.Uint64(bucket.Get([]byte(checksumKey)))), true
}

func (c checksum) store(tx *bbolt.Tx) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(checksumBucket))
	if err != nil {
		return err
	}
	if err := bucket.SetSequence(uint64(tx.ID())); err != nil {
		return err
	}
	return bucket.Put([]byte(checksumKey), binary.BigEndian.AppendUint64(nil, uint64(c)))
}

// checkRecords reads every record, and returns their checksum if it is the stored one or none is stored.
func checkRecords(ctx context.Context, tx *bbolt.Tx) (checksum, error) {
	var sum checksum
	err := tx.ForEach(func(table []byte, bucket *bbolt.Bucket) error {
		if string(table) == checksumBucket {
			return nil
		}
		return bucket.ForEach(func(key, value []byte) error {
			sum += checksumOf(table, key, value)
			return ctx.Err()
		})
	})
	if err != nil {
		return 0, err
	}
	if stored, known := storedChecksum(tx); known && stored != sum {
		return 0, damaged(errors.New("its records do not match their checksum"))
	}
	return sum, nil
}
