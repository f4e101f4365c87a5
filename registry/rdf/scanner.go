package rdf

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Class is a class of tokens.
type Class uint8

// The classes of the tokens that Turtle and SPARQL share.
const (
	End       Class = iota
	Reference       // <iri>
	Name            // prefix:local
	Label           // _:blank
	Var             // ?name
	Quoted          // "string"
	Tag             // @language or @prefix
	Numeral
	Word // a keyword
	Mark // punctuation or an operator
)

// Token is a word of Turtle or SPARQL, without its delimiters and escapes.
type Token struct {
	Class Class
	Text  string
}

// Scanner reads tokens. After the first failure, every token is End.
type Scanner struct {
	Token
	text       string
	start, pos int
	err        error
}

// Err returns the first failure, as a SyntaxError.
func (s *Scanner) Err() error { return s.err }

// Fail records a failure at the current token.
func (s *Scanner) Fail(format string, args ...any) {
	if s.err == nil {
		before := strings.ReplaceAll(s.text[:s.start], "\r\n", "\n")
		s.err = &SyntaxError{1 + strings.Count(before, "\n") + strings.Count(before, "\r"), fmt.Sprintf(format, args...)}
	}
	s.Token = Token{}
}

// Want fails because the current token is not what was expected.
func (s *Scanner) Want(what string) {
	if s.Class == End {
		s.Fail("the text ends where %s should be", what)
	}
	s.Fail("found %.40q where %s should be", s.text[s.start:s.pos], what)
}

// Is reports whether the token is a mark, or a keyword in any case.
func (s *Scanner) Is(text string) bool {
	return s.Class == Mark && s.Text == text || s.Class == Word && strings.EqualFold(s.Text, text)
}

// Take moves past a mark or keyword, if that is the token.
func (s *Scanner) Take(text string) bool {
	is := s.Is(text)
	if is {
		s.Next()
	}
	return is
}

// Expect moves past a mark or keyword, or fails.
func (s *Scanner) Expect(text string) {
	if !s.Take(text) {
		s.Want(strconv.Quote(text))
	}
}

var (
	numeral  = regexp.MustCompile(`^[+-]?(?:(?:\d+\.?\d*|\.\d+)[eE][+-]?\d+|\d*\.\d+|\d+)`)
	tag      = regexp.MustCompile(`^@[a-zA-Z]+(?:-[a-zA-Z0-9]+)*`)
	operator = regexp.MustCompile(`^(?:\^\^|&&|\|\||[<>!]=|(?s:.))`)
)

// Next moves to the next token.
func (s *Scanner) Next() {
	s.skipSpace()
	if s.err != nil || s.pos == len(s.text) {
		s.Token = Token{}
		return
	}
	s.start = s.pos
	rest := s.text[s.pos:]
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case first == '<' && s.reference(rest):
	case first == '"' || first == '\'':
		s.quoted(rest)
	case (first == '?' || first == '$') && variableLength(rest[1:]) > 0:
		s.emit(Var, rest[1:1+variableLength(rest[1:])], 1)
	case strings.HasPrefix(rest, "_:") && nameLength(rest[2:], false) > 0:
		s.emit(Label, rest[2:2+nameLength(rest[2:], false)], 2)
	case first == ':' || unicode.IsLetter(first):
		s.name(rest)
	case first == '@' && tag.MatchString(rest):
		s.emit(Tag, tag.FindString(rest)[1:], 1)
	case numeral.MatchString(rest):
		s.emit(Numeral, numeral.FindString(rest), 0)
	default:
		s.emit(Mark, operator.FindString(rest), 0)
	}
}

func (s *Scanner) emit(class Class, text string, delimiters int) {
	s.Token = Token{class, text}
	s.pos = s.pos + len(text) + delimiters
}

func (s *Scanner) skipSpace() {
	for comment := false; s.pos < len(s.text); s.pos++ {
		switch c := s.text[s.pos]; {
		case c == '\n' || c == '\r':
			comment = false
		case c == '#':
			comment = true
		case c != ' ' && c != '\t' && !comment:
			return
		}
	}
}

// reference reads an IRI, unless the bracket is an operator.
func (s *Scanner) reference(rest string) bool {
	end := 1 + strings.IndexFunc(rest[1:], func(r rune) bool { return r <= ' ' || strings.ContainsRune("<>\"{}|^`", r) })
	if rest[end] != '>' {
		return false
	}
	s.emit(Reference, rest[1:end], 2)
	s.unescape()
	return true
}

func (s *Scanner) quoted(rest string) {
	quote := rest[:1]
	if long := strings.Repeat(quote, 3); strings.HasPrefix(rest, long) {
		quote = long
	}
	for i := len(quote); i < len(rest) && (len(quote) > 1 || rest[i] != '\n' && rest[i] != '\r'); i++ {
		if rest[i] == '\\' {
			i++
		} else if strings.HasPrefix(rest[i:], quote) {
			s.emit(Quoted, rest[len(quote):i], 2*len(quote))
			s.unescape()
			return
		}
	}
	s.Fail("a string has no closing %s", quote)
}

func (s *Scanner) unescape() {
	var out strings.Builder
	for rest := s.Text; ; {
		at := strings.IndexByte(rest, '\\')
		if at < 0 {
			if out.Len() > 0 {
				s.Text = out.String() + rest
			}
			return
		}
		out.WriteString(rest[:at])
		rest = rest[at:]
		quote := byte('"')
		if strings.HasPrefix(rest, `\'`) {
			quote = '\''
		}
		r, _, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil || !strings.ContainsAny(rest[1:2], `tbnrf"'\uU`) {
			s.Fail("%.2s is not an escape; write a backslash twice", rest)
			return
		}
		out.WriteRune(r)
		rest = tail
	}
}

func (s *Scanner) name(rest string) {
	n := nameLength(rest, false)
	if !strings.HasPrefix(rest[n:], ":") {
		s.emit(Word, rest[:n], 0)
		return
	}
	s.emit(Name, rest[:n+1+nameLength(rest[n+1:], true)], 0)
	s.Text = strings.ReplaceAll(s.Text, `\`, "")
}

func inName(r rune) bool {
	return r == '_' || r == '·' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func variableLength(text string) int { return len(text) - len(strings.TrimLeftFunc(text, inName)) }

// nameLength measures a name, which may hold dots but not end in one.
func nameLength(text string, local bool) (length int) {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case local && r == '\\' && i+1 < len(text) && strings.ContainsAny(text[i+1:i+2], "_~.-!$&'()*+,;=/?#@%"):
			size = 2
		case inName(r), i > 0 && (r == '-' || r == '.'), local && (r == ':' || r == '%'):
		default:
			return length
		}
		i += size
		if r != '.' {
			length = i
		}
	}
	return length
}
