package facet

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Limits on a pattern.
const (
	maxPattern     = 4096    // bytes, as written
	maxTranslation = 1 << 20 // bytes, once classes and counts are spelt out
	maxCount       = 1000    // the largest that Go takes in {n,m}
)

// compilePattern translates a regular expression of XML Schema, which Go would
// misread: it is anchored, ^ and $ are plain, classes subtract, and \d and \w
// cover all of Unicode.
func compilePattern(source string) (*regexp.Regexp, error) {
	if len(source) > maxPattern {
		return nil, fmt.Errorf("it is longer than %d bytes", maxPattern)
	}
	p := &patternReader{rest: source}
	translated := p.branches()
	if p.rest != "" {
		p.fail("a ) has no (")
	}
	if p.err != nil {
		return nil, p.err
	}
	form, err := regexp.Compile(`\A(?:` + translated + `)\z`)
	if err != nil {
		return nil, errPatternSize
	}
	return form, nil
}

var errPatternSize = errors.New("it repeats too much to be matched quickly")

// patternReader keeps its first error, and from then on has nothing to read.
type patternReader struct {
	rest string
	err  error
}

func (p *patternReader) fail(format string, args ...any) {
	p.rest = ""
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

func (p *patternReader) accept(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *patternReader) next() rune {
	if p.rest == "" {
		p.fail("it ends too early")
	}
	r, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return r
}

func (p *patternReader) branches() string {
	var out strings.Builder
	for p.rest != "" && p.rest[0] != ')' {
		if p.accept("|") {
			out.WriteByte('|')
			continue
		}
		out.WriteString(p.quantified(p.atom()))
		if out.Len() > maxTranslation {
			p.fail("%w", errPatternSize)
		}
	}
	return out.String()
}

func (p *patternReader) atom() string {
	switch r := p.next(); r {
	case '(':
		inner := p.branches()
		if !p.accept(")") {
			p.fail("a ( has no )")
		}
		return "(?:" + inner + ")"
	case '[':
		return p.class().String()
	case '\\':
		set, _ := p.escape()
		return set.String()
	case '.':
		return `[^\n\r]`
	case '?', '*', '+', '{', ']':
		p.fail("%c has nothing to apply to; write \\%[1]c for the character", r)
		return ""
	default:
		return regexp.QuoteMeta(string(r))
	}
}

var quantity = regexp.MustCompile(`^(\d{1,5})(,(\d{0,5}))?\}`)

func (p *patternReader) quantified(atom string) string {
	for _, mark := range []string{"?", "*", "+"} {
		if p.accept(mark) {
			return atom + mark
		}
	}
	if !p.accept("{") {
		return atom
	}
	parts := quantity.FindStringSubmatch(p.rest)
	if parts == nil {
		p.fail("a count must be {n}, {n,} or {n,m}, below 100000")
		return ""
	}
	p.accept(parts[0])
	least, _ := strconv.Atoi(parts[1]) // digits, as matched
	most := least
	if parts[3] != "" {
		most, _ = strconv.Atoi(parts[3])
	}
	if most < least {
		p.fail("the count {%s goes down", parts[0])
	}
	var out strings.Builder
	for ; most > 0 && out.Len() <= maxTranslation; least, most = max(0, least-maxCount), most-maxCount {
		fmt.Fprintf(&out, "%s{%d,%d}", atom, min(least, maxCount), min(most, maxCount))
	}
	if parts[2] == "," {
		out.WriteString(atom + "*")
	}
	return out.String()
}

// class reads a character class, after its opening bracket.
func (p *patternReader) class() runeSet {
	negated := p.accept("^")
	set := p.classPart()
	for p.rest != "" && p.rest[0] != ']' && !strings.HasPrefix(p.rest, "-[") {
		set = set.union(p.classPart())
	}
	if negated {
		set = set.complement()
	}
	if p.accept("-[") {
		set = set.complement().union(p.class()).complement()
	}
	if !p.accept("]") {
		p.fail("a [ has no ]")
	}
	return set
}

func (p *patternReader) classPart() runeSet {
	low, single := p.classChar()
	if !single || strings.HasPrefix(p.rest, "-]") || strings.HasPrefix(p.rest, "-[") || !p.accept("-") {
		return low
	}
	high, single := p.classChar()
	if !single || high[0].low < low[0].low {
		p.fail("a range in a class must go up from one character to another")
		return nil
	}
	return runeSet{{low[0].low, high[0].low}}
}

func (p *patternReader) classChar() (set runeSet, single bool) {
	r := p.next()
	switch r {
	case '\\':
		return p.escape()
	case '[', ']':
		p.fail("write \\%c for that character in a class", r)
	}
	return runeSet{{r, r}}, true
}

// escape reads an escape sequence, after its backslash.
func (p *patternReader) escape() (set runeSet, single bool) {
	r := p.next()
	if i := strings.IndexRune(`nrt\|.?*+(){}-[]^`, r); i >= 0 {
		if i < 3 {
			r = rune("\n\r\t"[i])
		}
		return runeSet{{r, r}}, true
	}
	switch r {
	case 's', 'S':
		set = runeSet{{'\t', '\n'}, {'\r', '\r'}, {' ', ' '}}
	case 'i', 'I':
		set = nameStart
	case 'c', 'C':
		set = nameRest
	case 'd', 'D':
		set = property("Nd")
	case 'w', 'W':
		set = property("P").union(property("Z")).union(property("C")).complement()
	case 'p', 'P':
		opened := p.accept("{")
		name, rest, closed := strings.Cut(p.rest, "}")
		p.rest = rest
		set = property(name)
		if !opened || !closed || set == nil {
			p.fail("%.40q is not a category or a block that Parley knows", name)
		}
	default:
		p.fail(`\%c is not an escape of XML Schema`, r)
	}
	if 'A' <= r && r <= 'Z' {
		set = set.complement()
	}
	return set, false
}
