package importer

import (
	"fmt"
	"regexp"
	"strings"
)

// IsXML reports whether a document that Read has returned is written in XML.
func IsXML(document []byte) bool {
	return firstRune(document) == '<'
}

// termPath matches a path into an offer's terms. It has the term's name, and the last element.
var termPath = regexp.MustCompile(`^AgreementOffer/Terms/(?:.*/)?\w+Term\[(.*)\].*?(\w*)$`)

// WindowPlace is how PlaceAsWritten names a window.
const WindowPlace = "not_before or deadline"

// fieldsByElement names the field or the parameter from which Import makes each relation.
var fieldsByElement = map[string]string{
	"After": "after", "Together": "together", "Window": WindowPlace, "Repeat": "every", "Occurrence": "task",
	"Retry": "retries", "Overrun": "overrun", "Budget": "budget", "ReleaseWhenIdle": "release_idle",
}

// PlaceAsWritten returns a Fault's place for someone who did not write the offer's XML, since Import made that.
func PlaceAsWritten(place string) string {
	if strings.HasSuffix(place, "Context/ExpirationTime") {
		return "expires"
	}
	if place == "Repeat" {
		return fieldsByElement[place]
	}
	match := termPath.FindStringSubmatch(place)
	if match == nil {
		return place
	}
	term, field := match[1], fieldsByElement[match[2]]
	if field == "" { // the term describes a task, and has its name
		return fmt.Sprintf("task %q", term)
	}
	for _, prefix := range []string{"after-", "window-", "retry-", "overrun-"} {
		if task, found := strings.CutPrefix(term, prefix); found {
			return fmt.Sprintf("task %q, %s", task, field)
		}
	}
	return field
}
