// Package partial receives a file over as many attempts as it takes. The file gets its
// name only once it is whole and has the right checksum. Until then it is NAME.part.
package partial

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
)

// Suffix ends the name of a file that is not whole.
const Suffix = ".part"

const bufferSize = 256 << 10

var (
	// ErrCut reports that the content ended early. What has arrived is kept.
	ErrCut = errors.New("the transfer was cut")
	// ErrChecksum reports that the content is not what was promised. It is dropped.
	ErrChecksum = errors.New("its checksum is wrong")
)

// Received returns how many bytes of a file have arrived, and whether it is whole.
func Received(path string) (bytes int64, whole bool) {
	if info, err := os.Stat(path); err == nil {
		return info.Size(), true
	}
	if info, err := os.Stat(path + Suffix); err == nil {
		return info.Size(), false
	}
	return 0, false
}

// NewCRC32C returns a hash that is enough to show that a transfer went right, and takes far less time than SHA-256.
func NewCRC32C() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// Sum returns a hash's checksum in hexadecimal.
func Sum(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)) }

// Append writes a file's bytes from offset to size, and gives all of the file to a hash, which is of no use after an
// error. Writers need no lock, since two that have the same content put the same bytes in the same places.
func Append(path string, offset, size int64, content io.Reader, hasher io.Writer) (err error) {
	if offset < 0 || offset > size {
		return fmt.Errorf("a file of %d bytes has no offset %d", size, offset)
	}
	file, err := os.OpenFile(path+Suffix, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	// Hashing can take as long as writing, so one piece is hashed while the next is received and written.
	pieces, toHash := io.Pipe()
	defer toHash.Close()
	hashed := make(chan error, 1)
	go func() { hashed <- Copy(hasher, pieces, size) }()

	if err := Copy(toHash, file, offset); err != nil {
		return err
	}
	if err := Copy(io.MultiWriter(toHash, file), content, size-offset); err != nil {
		return err
	}
	return errors.Join(<-hashed, file.Truncate(size))
}

// Finish gives a file its name if the hash that Append has filled has the checksum that was promised.
func Finish(path string, h hash.Hash, promised string) error {
	if Sum(h) != promised {
		return errors.Join(ErrChecksum, os.Remove(path+Suffix))
	}
	return os.Rename(path+Suffix, path)
}

// Send writes a file's bytes from offset to size, and returns the CRC-32C of all of the file.
func Send(to io.Writer, file io.Reader, offset, size int64) (crc32c string, err error) {
	crc := NewCRC32C()
	if err := Copy(crc, file, offset); err != nil {
		return "", err
	}
	if err := Copy(io.MultiWriter(to, crc), file, size-offset); err != nil {
		return "", err
	}
	return Sum(crc), nil
}

// SHA256 returns the checksum of a file of some size.
func SHA256(file io.Reader, size int64) (string, error) {
	sha := sha256.New()
	err := Copy(sha, file, size)
	return Sum(sha), err
}

// Copy copies exactly so many bytes. If they cannot all be read, its error wraps ErrCut.
func Copy(to io.Writer, from io.Reader, bytes int64) error {
	buffer := make([]byte, min(max(bytes, 0), bufferSize))
	for bytes > 0 {
		n, readErr := from.Read(buffer[:min(bytes, bufferSize)])
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		bytes -= int64(n)
		if readErr != nil && bytes > 0 {
			return fmt.Errorf("%w: %w", ErrCut, readErr)
		}
	}
	return nil
}
