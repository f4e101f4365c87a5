package service

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"parley.example/parley/registry/ontology"
)

// maxSuggestions is how many are made for a part.
const maxSuggestions = 5

// Suggestion is a class, and how alike its words are to a part's, from 0 to 1.
type Suggestion struct {
	Type  ontology.Class `json:"type"`
	Score float64        `json:"score"`
}

// What a word weighs, by where it stands.
const inName, inAlias, inProse = 3, 2, 1

// bag is words and their weights.
type bag map[string]float64

var (
	hump      = regexp.MustCompile(`(\p{Ll})(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll}{2})`)
	letters   = regexp.MustCompile(`\pL{2,}`)
	stopWords = strings.Fields("an and are as at be by can for from has in is it its of on one or that the this to what where which with string int type")
)

func (b bag) add(weight float64, texts ...string) {
	for _, text := range texts {
		for _, word := range letters.FindAllString(strings.ToLower(hump.ReplaceAllString(text, "$1$3 $2$4")), -1) {
			if !slices.Contains(stopWords, word) {
				word = singular(word)
				b[word] = max(b[word], weight)
			}
		}
	}
}

func singular(word string) string {
	if stem, ok := strings.CutSuffix(word, "ies"); ok {
		return stem + "y"
	}
	return strings.TrimSuffix(word, "s")
}

// lexicon ranks classes by the cosine of their words, with rare words weighing more.
type lexicon struct {
	classes map[string][]ontology.Class // by word
	bags    map[ontology.Class]bag
}

func newLexicon(h *ontology.Hierarchy, namespace string) *lexicon {
	l := &lexicon{classes: map[string][]ontology.Class{}, bags: map[ontology.Class]bag{}}
	for class, wording := range h.Classes() {
		if !strings.HasPrefix(class.IRI(), namespace) {
			continue
		}
		b := bag{}
		b.add(inName, class.Local())
		b.add(inAlias, wording.Labels...)
		b.add(inProse, wording.Comments...)
		l.bags[class] = b
		for word := range b {
			l.classes[word] = append(l.classes[word], class)
		}
	}
	for _, b := range l.bags {
		l.normalise(b)
	}
	return l
}

// normalise weighs each word by its rarity, and scales the bag to length one. A word that no
// class has counts as a common word, so that a long description does not outweigh a name.
func (l *lexicon) normalise(b bag) {
	var sum float64
	for word := range b {
		if n := len(l.classes[word]); n > 0 {
			b[word] *= 1 + math.Log(float64(len(l.bags))/float64(n))
		}
		sum += b[word] * b[word]
	}
	for word := range b {
		b[word] /= math.Sqrt(sum)
	}
}

func (l *lexicon) suggest(a *Annotation) (best []Suggestion) {
	b := bag{}
	scores := map[ontology.Class]float64{}
	b.add(inName, a.Part)
	b.add(inAlias, a.schemaType)
	b.add(inProse, a.Description)
	l.normalise(b)
	for word, weight := range b {
		for _, class := range l.classes[word] {
			scores[class] += weight * l.bags[class][word]
		}
	}
	for class, score := range scores {
		best = append(best, Suggestion{class, math.Round(score*1000) / 1000})
	}
	slices.SortFunc(best, func(a, b Suggestion) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Type, b.Type)) })
	return best[:min(len(best), maxSuggestions)]
}
