package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"parley.example/parley/metasched/workflow"
)

var (
	// queueForm matches what follows queue, if it goes through items: [COUNT] [NAMES] in|from|matching SOURCE.
	queueForm = regexp.MustCompile(`(?i)^(\d[\d\s*+/-]*|\(.*?\))?\s*([\w\s,.]*?)\s*\b(in|from|matching)\b\s*(.*)$`)
	separator = regexp.MustCompile(`\s*,\s*|\s+`)
)

func fieldsOrCommas(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// queue makes the jobs of one queue statement. It returns the statements that follow it and its items.
func (s *submission) queue(arguments string, following []statement) (rest []statement, err error) {
	countText, names, rows := arguments, []string{"item"}, []string{""}
	if parts := queueForm.FindStringSubmatch(arguments); parts != nil {
		countText = parts[1]
		if parts[2] != "" {
			names = fieldsOrCommas(strings.ToLower(parts[2]))
		}
		rows, following, err = s.items(strings.ToLower(parts[3]), parts[4], following)
		if err != nil {
			return nil, err
		}
	}
	count := 1.0
	countText = strings.TrimSpace(countText)
	if countText != "" {
		var defined bool
		count, defined = evaluateClassAd(countText, nil)
		if !defined || count < 0 {
			return nil, fmt.Errorf("%.40q is not a number of jobs to queue", countText)
		}
	}
	if err := workflow.CheckSize(max(1, len(s.jobs)+len(rows)*int(min(count, workflow.MaxTasks+1)))); err != nil {
		return nil, err
	}
	for row, text := range rows {
		values := separator.Split(text, len(names))
		for i, name := range names {
			s.macros[name] = strings.Join(values[min(i, len(values)):min(i+1, len(values))], "")
		}
		for step := range int(count) {
			s.setCounters(row, step)
			s.jobs = append(s.jobs, s.job())
		}
	}
	return following, s.spend(len(rows) * len(names))
}

func (s *submission) setCounters(row, step int) {
	for name, n := range map[string]int{"process": len(s.jobs), "procid": len(s.jobs), "row": row, "itemindex": row, "step": step} {
		s.macros[name] = fmt.Sprint(n)
	}
}

// items returns the rows that a queue statement goes through. If their file is not there yet, that is one empty row.
func (s *submission) items(keyword, source string, following []statement) (rows []string, rest []statement, err error) {
	if strings.HasPrefix(source, "[") || strings.HasSuffix(source, "|") {
		return nil, nil, errors.New("a slice of the items, or a command that prints them, cannot be followed: list the items in a file")
	}
	lines, listed := []string{source}, strings.HasPrefix(source, "(")
	if listed {
		lines, following, err = inParentheses(source, following)
		if err != nil {
			return nil, nil, err
		}
	}
	switch {
	case keyword == "in":
		rows = fieldsOrCommas(strings.Join(lines, " "))
	case keyword == "matching":
		rows = s.matching(strings.Fields(strings.Join(lines, " ")))
	case listed:
		rows = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	default:
		rows, err = s.rowsOf(under(s.folder, source))
	}
	return rows, following, err
}

// inParentheses returns the lines of a list, which may go on over the statements that follow.
func inParentheses(first string, following []statement) (lines []string, rest []statement, err error) {
	first, closed := strings.CutSuffix(first[1:], ")")
	lines = []string{strings.TrimSpace(first)}
	if closed {
		return lines, following, nil
	}
	for i, next := range following {
		if strings.HasPrefix(next.text, ")") {
			return lines, following[i+1:], nil
		}
		lines = append(lines, next.text)
	}
	return nil, nil, errors.New("the list of items lacks its closing ) on a line of its own")
}

func (s *submission) rowsOf(path string) ([]string, error) {
	lines, found, err := s.optional(path)
	if !found {
		return []string{""}, err
	}
	rows := make([]string, len(lines))
	for i, line := range lines {
		rows[i] = line.text
	}
	return rows, nil
}

func (s *submission) matching(patterns []string) (paths []string) {
	only := ""
	if len(patterns) > 0 && slices.Contains([]string{"files", "dirs"}, strings.ToLower(patterns[0])) {
		only = strings.ToLower(patterns[0])
		patterns = patterns[1:]
	}
	for _, pattern := range patterns {
		for _, path := range s.local.match(under(s.folder, pattern)) {
			if isFolder := strings.HasSuffix(path, "/"); only == "" || isFolder == (only == "dirs") {
				paths = append(paths, path)
			}
		}
	}
	if len(paths) == 0 {
		s.unread[strings.Join(patterns, " ")] = true
		return []string{""}
	}
	return paths
}
