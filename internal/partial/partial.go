// Package partial receives a file over as many attempts as it takes. The file gets its
// name only once it is whole and has the right checksum. Until then it is NAME.part.
package partial

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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

// Append writes a file's bytes from offset to size, and returns the SHA-256 of all of the file.
// Writers need no lock, since two that have the same content put the same bytes in the same places.
func Append(path string, offset, size int64, content io.Reader) (digest string, err error) {
	file, err := os.OpenFile(path+Suffix, os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	hash := sha256.New()
	if err := Copy(hash, file, offset); err != nil {
		return "", err
	}
	if err := Copy(io.MultiWriter(file, hash), content, size-offset); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), file.Truncate(size)
}

// Finish gives a file its name if the digest that Append returned is the one that was promised.
func Finish(path, digest, promised string) error {
	if digest != promised {
		return errors.Join(ErrChecksum, os.Remove(path+Suffix))
	}
	return os.Rename(path+Suffix, path)
}

// Send writes a file's bytes from offset to size, and returns the SHA-256 of all of the file.
func Send(to io.Writer, file io.Reader, offset, size int64) (digest string, err error) {
	hash := sha256.New()
	if err := Copy(hash, file, offset); err != nil {
		return "", err
	}
	if err := Copy(io.MultiWriter(to, hash), file, size-offset); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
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
