package importer

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"parley.example/parley/agreement"
	"parley.example/parley/agreement/xsd"
)

// bagRequest is the JSON form of a p:Bag.
type bagRequest struct {
	Ranges     []string `json:"ranges"`
	Table      string   `json:"table"`
	Aim        string   `json:"aim"`
	Heuristic  string   `json:"heuristic"`
	Compare    bool     `json:"compare"`
	BestEffort bool     `json:"best_effort"`
	// Uploads has the checksums of the files that the tasks' inputs name.
	Uploads []inputFile `json:"uploads"`
}

func (r *bagRequest) set(key string, values []string) (err error) {
	switch text := strings.TrimSpace(values[len(values)-1]); key {
	case "range":
		r.Ranges = values
	case "aim":
		r.Aim = text
	case "heuristic":
		r.Heuristic = text
	case "compare":
		r.Compare, err = xsd.ParseBoolean(text)
	case "best_effort":
		r.BestEffort, err = xsd.ParseBoolean(text)
	}
	return err
}

// SetTable gives the bag a table, as a spreadsheet saves one.
func (o *Options) SetTable(data []byte) {
	o.bag = cmp.Or(o.bag, &bagRequest{})
	o.bag.Table = string(data)
}

var sweepForm = regexp.MustCompile(`^\s*([\pL_][\pL\pN_]*)\s*=\s*(-?[\d.]*\d)\.\.(-?[\d.]*\d)(?::([\d.]*\d))?\s*$`)

// apply makes a bag of the draft's one service, or changes the bag that it is.
func (r *bagRequest) apply(draft *agreement.Draft) (err error) {
	var b agreement.Bag
	if term := agreement.BagTerm(draft.Terms()); term != nil {
		b = term.Bag()
	}
	b.Aim = cmp.Or(r.Aim, b.Aim)
	b.Heuristic = cmp.Or(r.Heuristic, b.Heuristic)
	b.Compare = b.Compare || r.Compare
	b.BestEffort = b.BestEffort || r.BestEffort
	for _, upload := range r.Uploads {
		b.Uploads = append(b.Uploads, upload.terms())
	}
	if r.Ranges != nil {
		b.Ranges = nil
	}
	for _, text := range r.Ranges {
		parts := sweepForm.FindStringSubmatch(text)
		if parts == nil {
			return agreement.Malformed.In("range", "%.60q is not NAME=FROM..TO or NAME=FROM..TO:STEP, such as i=1..100", text)
		}
		b.Ranges = append(b.Ranges, agreement.Sweep{Name: parts[1], From: parts[2], To: parts[3], Step: parts[4]})
	}
	if r.Table != "" {
		b.Table, err = cleanTable([]byte(r.Table))
		if err != nil {
			return agreement.Malformed.In("the bag's table", "%v", err)
		}
	}
	for term := range agreement.TermsOf[*agreement.Description](draft.Terms()) {
		draft.SetBag(term.Service, b)
		break
	}
	return nil
}

// cleanTable returns a spreadsheet's table as plain CSV: headings first, no empty
// rows or columns, decimal points, and runtimes in seconds.
func cleanTable(data []byte) (string, error) {
	text := plainText(data)
	if !utf8.Valid(text) || bytes.ContainsAny(text, "\x00\ufffd") {
		return "", errors.New("it is not text in UTF-8: save it as \"CSV UTF-8\"")
	}
	rows, comma, err := splitTable(text)
	if err != nil {
		return "", err
	}
	// What comes before the first full row is a title.
	widest := 0
	for _, row := range rows {
		widest = max(widest, filled(row))
	}
	rows = rows[max(0, slices.IndexFunc(rows, func(row []string) bool { return filled(row) == widest })):]
	if len(rows) < 2 {
		return "", errors.New("it needs a line of headings, with one for each column, and at least one row")
	}
	if last := rows[len(rows)-1]; slices.ContainsFunc(last, totalLabel.MatchString) && !slices.ContainsFunc(rows[len(rows)-2], totalLabel.MatchString) {
		return "", fmt.Errorf("its last row, %.60q, seems to be a total and not a task: remove it, or move it up", strings.Join(last, " "))
	}
	clean := make([][]string, len(rows))
	for column := range len(slices.MaxFunc(rows, func(a, b []string) int { return len(a) - len(b) })) {
		cells := make([]string, len(rows))
		for i, row := range rows {
			if column < len(row) {
				cells[i] = row[column]
			}
		}
		if filled(cells) == 0 {
			continue
		}
		if err := cleanColumn(cells, comma); err != nil {
			return "", fmt.Errorf("column %d: %w", column+1, err)
		}
		for i, cell := range cells {
			clean[i] = append(clean[i], cell)
		}
	}
	var out strings.Builder
	err = csv.NewWriter(&out).WriteAll(clean)
	return out.String(), err
}

func filled(cells []string) (n int) {
	for _, cell := range cells {
		n += min(1, len(cell))
	}
	return n
}

// splitTable returns the rows that are not empty. Its delimiter is the first of
// tab, semicolon and comma that divides every row after some title.
func splitTable(text []byte) (rows [][]string, comma rune, err error) {
	for _, comma = range "\t;," {
		if comma == '\t' && !bytes.ContainsRune(text, comma) {
			continue
		}
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma = comma
		reader.FieldsPerRecord = -1
		reader.TrimLeadingSpace = comma != '\t'
		rows, err = reader.ReadAll()
		for _, row := range rows {
			for i := range row {
				row[i] = strings.TrimSpace(row[i])
			}
		}
		rows = slices.DeleteFunc(rows, func(row []string) bool { return filled(row) == 0 })
		first := slices.IndexFunc(rows, func(row []string) bool { return len(row) > 1 })
		if first >= 0 && first < len(rows)-1 && first <= maxTitleLines && !slices.ContainsFunc(rows[first:], func(row []string) bool { return len(row) == 1 }) {
			break
		}
		if comma == ';' && err == nil && first < 0 && oneColumnOfNumbers(rows) {
			return rows, ',', nil // nothing says which country saved it
		}
	}
	return rows, comma, err
}

// oneColumnOfNumbers reports whether any commas in undivided rows are decimal ones.
func oneColumnOfNumbers(rows [][]string) bool {
	return len(rows) > 1 && !strings.Contains(rows[0][0], ",") && !slices.ContainsFunc(rows[1:], func(row []string) bool { return !commaNumber.MatchString(row[0]) })
}

const maxTitleLines = 3

var (
	totalLabel  = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)
	commaNumber = regexp.MustCompile(`^[+-]?\d+(,\d+)?([eE][+-]?\d+)?$`)
	grouped     = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?$`)
)

// cleanColumn mends the cells below a heading.
func cleanColumn(cells []string, comma rune) error {
	heading := cells[0]
	values := cells[1:]
	if first, _ := utf8.DecodeRuneInString(heading); heading == "" || !unicode.IsLetter(first) && first != '_' {
		return fmt.Errorf("its heading, %.40q, is not a name: the first line must name each column", heading)
	}
	if err := mendNumbers(values, comma); err != nil {
		return fmt.Errorf("under %.40q, %w", heading, err)
	}
	if name, _, _ := strings.Cut(strings.ToLower(heading), "@"); name != "runtime" {
		return nil
	}
	for i, text := range values {
		length, err := ParseLength(cmp.Or(text, "1"))
		if err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
		if text != "" {
			values[i] = strconv.FormatFloat(length.Seconds(), 'f', -1, 64)
		}
	}
	return nil
}

// mendNumbers gives decimal points to a column that has only numbers, some with decimal commas.
func mendNumbers(values []string, comma rune) error {
	if !slices.ContainsFunc(values, func(text string) bool { return strings.ContainsAny(text, ",.") }) {
		return nil
	}
	var doubtful string
	certain := false
	for _, text := range values {
		switch hasComma := strings.Contains(text, ","); {
		case text == "":
		case grouped.MatchString(text) && (comma == ',' && hasComma || comma == ';' && !commaNumber.MatchString(text)):
			doubtful = text
		case !commaNumber.MatchString(text):
			return nil // it is text, or has decimal points
		default:
			certain = certain || hasComma
		}
	}
	if doubtful != "" && (!certain || !commaNumber.MatchString(doubtful)) {
		return fmt.Errorf("%q may or may not have a separator of thousands: format the numbers without", doubtful)
	}
	for i := range values {
		values[i] = strings.Replace(values[i], ",", ".", 1)
	}
	return nil
}
