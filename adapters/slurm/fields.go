package slurm

import (
	"strings"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/command"
	"parley.example/parley/agreement/api"
)

const (
	minute = 60
	day    = 24 * 60 * minute
)

// record is one line of "scontrol --oneliner": words of the form Key=Value.
type record string

// get returns the first value of a key, or "" if there is none.
func (r record) get(key string) string {
	rest, found := strings.CutPrefix(string(r), key+"=")
	if !found {
		_, rest, _ = strings.Cut(string(r), " "+key+"=")
	}
	value, _, _ := strings.Cut(rest, " ")
	return optional(strings.TrimSpace(value))
}

// optional returns "" for the words with which Slurm says that a value is not set.
func optional(value string) string {
	if value == "(null)" || value == "N/A" {
		return ""
	}
	return value
}

// list reads a value whose items are separated by commas.
func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
}

// optionalNumber reads a number for which Slurm may print a word, such as N/A or
// UNLIMITED. That gives zero.
func optionalNumber(text string) int64 { return new(command.Numbers).Int(text) }

// duration reads [[days-]hours:]minutes:seconds.
func duration(number *command.Numbers, text string) int64 {
	switch text {
	case "UNLIMITED", "NOT_SET", "Partition_Limit":
		return command.Unlimited
	case "INVALID": // what is left of a limit that has passed
		return 1
	}
	days, rest, found := strings.Cut(text, "-")
	if !found {
		return max(1, number.Seconds(text))
	}
	return max(1, number.Int(days)*day+number.Seconds(rest))
}

// timestamp writes a time as Slurm reads it: with no zone, in the caller's TZ.
func timestamp(unix int64) string { return command.Time(unix, "2006-01-02T15:04:05") }

// parseTRES reads trackable resources, such as "cpu=4,mem=2G,gres/gpu:a100=2", under
// Parley's names. It leaves out those that Parley does not count. Its cores are Slurm's CPUs.
func parseTRES(text string) api.Amounts {
	amounts := api.Amounts{}
	for _, item := range list(text) {
		name, value, _ := strings.Cut(item, "=")
		if name == "mem" && strings.Trim(value, "0123456789") == "" {
			value += "M"
		}
		var number command.Numbers
		amount := number.Bytes(value)
		gpuType, typed := strings.CutPrefix(name, "gres/gpu:")
		switch {
		case number.Failed || amount < 0:
		case name == "cpu":
			amounts[api.Cores] = amount
		case name == "mem":
			amounts[api.Memory] = amount
		case name == "node":
			amounts[api.Nodes] = amount
		case name == "gres/gpu":
			amounts[adapters.GPUs] = amount
		case typed:
			amounts[adapters.GPUs+":"+gpuType] = amount
		}
	}
	return amounts
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }
