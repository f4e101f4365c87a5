package agreement

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsName reports whether text is up to 64 letters and digits of any script, which
// after the first may also be some marks. A regular expression for that takes
// megabytes to compile, at each start of a command.
func IsName(text, marks string) bool {
	for i, r := range text {
		if !unicode.IsLetter(r) && !unicode.IsNumber(r) && (i == 0 || !strings.ContainsRune(marks, r)) {
			return false
		}
	}
	return text != "" && utf8.RuneCountInString(text) <= 64
}
