package agreement

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsName reports whether text is up to 64 letters and digits of any script. After the first
// character, the given marks are allowed too. It uses no regular expression, since compiling
// one for this takes megabytes at each start of a command.
func IsName(text, marks string) bool {
	for i, r := range text {
		if !unicode.IsLetter(r) && !unicode.IsNumber(r) && (i == 0 || !strings.ContainsRune(marks, r)) {
			return false
		}
	}
	return text != "" && utf8.RuneCountInString(text) <= 64
}
