package identity

import (
	"log/slog"
	"regexp"
	"strings"
)

var (
	secrets = regexp.MustCompile(`(` + TokenPrefix + `|whsec_|\beyJ)[\w+/=.-]{16,}`)
	// A URL may have a password before its host, or a signature in its query.
	userInfo = regexp.MustCompile(`://[^/\s"]*@`)
	query    = regexp.MustCompile(`(://[^?\s"]*\?)[^\s"]+`)
)

// Redact takes out of a text all that has the look of a secret.
func Redact(text string) string {
	if strings.Contains(text, TokenPrefix) || strings.Contains(text, "whsec_") || strings.Contains(text, "eyJ") {
		text = secrets.ReplaceAllString(text, "REDACTED")
	}
	if strings.Contains(text, "://") {
		text = query.ReplaceAllString(userInfo.ReplaceAllString(text, "://REDACTED@"), "${1}REDACTED")
	}
	return text
}

// RedactAttr is a log's ReplaceAttr. Nothing logs a secret on purpose, but errors quote what they were given.
func RedactAttr(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindString {
		a.Value = slog.StringValue(Redact(a.Value.String()))
	} else if a.Value.Kind() == slog.KindAny {
		if err, ok := a.Value.Any().(error); ok {
			a.Value = slog.StringValue(Redact(err.Error()))
		}
	}
	return a
}
