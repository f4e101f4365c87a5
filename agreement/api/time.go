package api

import "time"

// Time returns a number of Unix seconds as the API shows it.
func Time(unix int64) time.Time { return time.Unix(unix, 0).UTC() }

// FormatTime writes a number of Unix seconds for a message.
func FormatTime(unix int64) string { return Time(unix).Format(time.RFC3339) }
