package importer

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"parley.example/parley/agreement"
)

// directive is one option in a job script.
type directive struct {
	name  string // sbatch's long name for it, or qsub's letter
	value string
	line  int
}

// word is one word of a script's directives.
type word struct {
	text string
	line int
}

func linePlace(number int) string { return fmt.Sprint("line ", number) }

// directiveWords returns the words on the lines that start with a marker, such as #SBATCH. They
// end at the script's first command. It also returns how many lines are lost by coming after that.
func directiveWords(script, marker string) (words []word, late int, err error) {
	number := 0
	ended := false
	for line := range strings.Lines(script) {
		number++
		rest, marked := strings.CutPrefix(line, marker)
		switch trimmed := strings.TrimSpace(line); {
		case marked && ended:
			late++
		case marked:
			texts, err := splitDirective(rest)
			if err != nil {
				return nil, 0, agreement.Malformed.In(linePlace(number), "%v", err)
			}
			for _, text := range texts {
				words = append(words, word{text, number})
			}
		case trimmed != "" && trimmed[0] != '#':
			ended = true
		}
	}
	return words, late, nil
}

// countIndented returns how many lines have a marker after blanks. The schedulers take those for comments.
func countIndented(script, marker string) int {
	count := 0
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(line, marker) && strings.HasPrefix(strings.TrimSpace(line), marker) {
			count++
		}
	}
	return count
}

// splitDirective divides a line into words as sbatch does. Quotes and backslashes
// keep a word together, # starts a comment, and nothing is expanded.
func splitDirective(line string) ([]string, error) {
	var words []string
	var current []rune
	var quote rune
	escaped, begun := false, false
	for _, c := range strings.TrimRight(line, "\n") + " " {
		switch {
		case escaped:
			escaped = false
			current = append(current, c)
		case c == '\\':
			escaped = true
		case c == quote:
			quote = 0
		case quote != 0:
			current = append(current, c)
		case c == '"' || c == '\'':
			quote = c
			begun = true
		case c != '#' && !unicode.IsSpace(c):
			current = append(current, c)
		default:
			if begun || len(current) > 0 {
				words = append(words, string(current))
			}
			if c == '#' {
				return words, nil
			}
			current = nil
			begun = false
		}
	}
	if quote != 0 {
		return nil, errors.New("a quotation mark is not closed")
	}
	if last := strings.TrimSpace(string(current)); last != "" {
		words = append(words, last)
	}
	return words, nil
}

// valueRule says whether an option takes a value.
type valueRule int

const (
	noValue       valueRule = iota
	optionalValue           // only joined to it
	requiredValue           // joined to it, or as the next word
)

// optionSet is the options of one command.
type optionSet struct {
	command string
	rules   map[string]valueRule // by name
	letters map[byte]string
}

// newOptionSet reads words of the form [LETTER,]NAME[=|?], where = requires a value and ? allows one.
func newOptionSet(command, options string) optionSet {
	set := optionSet{command, map[string]valueRule{}, map[byte]string{}}
	for option := range strings.FieldsSeq(options) {
		name := strings.TrimRight(option, "=?")
		rule := map[string]valueRule{"=": requiredValue, "?": optionalValue}[option[len(name):]]
		if letter, long, both := strings.Cut(name, ","); both {
			name = long
			set.letters[letter[0]] = name
		} else if len(name) == 1 {
			set.letters[name[0]] = name
		}
		set.rules[name] = rule
	}
	return set
}

// parse reads words as getopt_long does.
func (s optionSet) parse(words []word) ([]directive, error) {
	var all []directive
	for len(words) > 0 {
		first := words[0]
		words = words[1:]
		found, lacksValue, err := s.parseWord(first.text)
		if err != nil {
			return nil, agreement.UnknownTerm.In(linePlace(first.line), "%v", err)
		}
		if lacksValue {
			if len(words) == 0 || words[0].line != first.line {
				return nil, agreement.Malformed.In(linePlace(first.line), "%.40s needs a value", first.text)
			}
			found[len(found)-1].value = words[0].text
			words = words[1:]
		}
		for _, d := range found {
			d.line = first.line
			all = append(all, d)
		}
	}
	return all, nil
}

// parseWord returns the options in a word, and whether the last of them takes the next word as its value.
func (s optionSet) parseWord(text string) (found []directive, lacksValue bool, err error) {
	if long, isLong := strings.CutPrefix(text, "--"); isLong {
		typed, value, joined := strings.Cut(long, "=")
		name, err := s.complete(typed)
		if err == nil && joined && s.rules[name] == noValue {
			err = fmt.Errorf("--%s takes no value", name)
		}
		return []directive{{name: name, value: value}}, !joined && s.rules[name] == requiredValue, err
	}
	if strings.EqualFold(text, "hetjob") || strings.EqualFold(text, "packjob") {
		return nil, false, errors.New("Parley cannot honour hetjob: make a task of each part, and have them start together") //nolint:staticcheck // a name
	}
	if len(text) < 2 || text[0] != '-' {
		return nil, false, fmt.Errorf("%.40q is not an option of %s", text, s.command)
	}
	for i := 1; i < len(text); i++ {
		name, known := s.letters[text[i]]
		if !known {
			return nil, false, fmt.Errorf("%s has no option %.40q", s.command, text)
		}
		if s.rules[name] != noValue {
			value := text[i+1:]
			return append(found, directive{name: name, value: value}), value == "" && s.rules[name] == requiredValue, nil
		}
		found = append(found, directive{name: name})
	}
	return found, false, nil
}

// complete returns the option that a name, or the start of one, stands for.
func (s optionSet) complete(typed string) (string, error) {
	if _, exact := s.rules[typed]; exact && len(typed) > 1 {
		return typed, nil
	}
	match := ""
	for name := range s.rules {
		if len(name) == 1 || !strings.HasPrefix(name, typed) {
			continue
		}
		if match != "" {
			return "", fmt.Errorf("--%.40s could be several options of %s", typed, s.command)
		}
		match = name
	}
	if match == "" {
		return "", fmt.Errorf("%s has no option --%.40s", s.command, typed)
	}
	return match, nil
}
