package slurm

import (
	"fmt"
	"regexp"
	"strings"

	"parley.example/parley/adapters/command"
)

// maxHosts bounds what one host list may expand to.
const maxHosts = 1 << 20

var hostPattern = regexp.MustCompile(`(?:[^,\[\]]|\[[^\]]*\])+`)

// expandHosts reads a host list such as "n[01-03,7],r[1-2]c[1-4],login".
func expandHosts(list string) ([]string, error) {
	if list == "(null)" {
		return nil, nil
	}
	var hosts []string
	for _, pattern := range hostPattern.FindAllString(list, -1) {
		var err error
		hosts, err = expandPattern(hosts, "", pattern)
		if err != nil {
			return nil, fmt.Errorf("host list %.80q: %w", list, err)
		}
	}
	return hosts, nil
}

// expandPattern appends to hosts the names that stem and pattern stand for.
func expandPattern(hosts []string, stem, pattern string) ([]string, error) {
	prefix, rest, bracketed := strings.Cut(pattern, "[")
	if !bracketed {
		return append(hosts, stem+pattern), nil
	}
	ranges, suffix, _ := strings.Cut(rest, "]")
	for r := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(r, "-")
		if !isRange {
			last = first
		}
		var number command.Numbers
		low, high := number.Int(first), number.Int(last)
		if number.Failed || high < low || high-low > maxHosts-int64(len(hosts)) {
			return nil, fmt.Errorf("bad range %q", r)
		}
		for n := low; n <= high; n++ {
			var err error
			hosts, err = expandPattern(hosts, fmt.Sprintf("%s%s%0*d", stem, prefix, len(first), n), suffix)
			if err != nil {
				return nil, err
			}
		}
	}
	return hosts, nil
}

// foldHosts writes runs of consecutive hosts as ranges, so that thousands fit
// in one argument.
func foldHosts(hosts []string) string {
	var parts []string
	for i := 0; i < len(hosts); {
		stem := strings.TrimRight(hosts[i], "0123456789")
		digits := hosts[i][len(stem):]
		var number command.Numbers
		first, n := number.Int(digits), 1
		for !number.Failed && i+n < len(hosts) && hosts[i+n] == fmt.Sprintf("%s%0*d", stem, len(digits), first+int64(n)) {
			n++
		}
		if n == 1 {
			parts = append(parts, hosts[i])
		} else {
			parts = append(parts, fmt.Sprintf("%s[%s-%s]", stem, digits, hosts[i+n-1][len(stem):]))
		}
		i += n
	}
	return strings.Join(parts, ",")
}
