package facet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// runeSet is spans in order, with gaps between them.
type runeSet []span

type span struct{ low, high rune }

// The characters of XML names.
var (
	nameStart = runeSet{
		{':', ':'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0xC0, 0xD6}, {0xD8, 0xF6}, {0xF8, 0x2FF}, {0x370, 0x37D},
		{0x37F, 0x1FFF}, {0x200C, 0x200D}, {0x2070, 0x218F}, {0x2C00, 0x2FEF}, {0x3001, 0xD7FF}, {0xF900, 0xFDCF},
		{0xFDF0, 0xFFFD}, {0x10000, 0xEFFFF},
	}
	nameRest = nameStart.union(runeSet{{'-', '.'}, {'0', '9'}, {0xB7, 0xB7}, {0x300, 0x36F}, {0x203F, 0x2040}})
)

// blocks holds the commoner of Unicode's blocks, of which Go has no table.
var blocks = map[string]span{
	"IsBasicLatin": {0, 0x7F}, "IsLatin-1Supplement": {0x80, 0xFF}, "IsLatinExtended-A": {0x100, 0x17F},
	"IsLatinExtended-B": {0x180, 0x24F}, "IsIPAExtensions": {0x250, 0x2AF}, "IsCombiningDiacriticalMarks": {0x300, 0x36F},
	"IsGreek": {0x370, 0x3FF}, "IsCyrillic": {0x400, 0x4FF}, "IsArmenian": {0x530, 0x58F}, "IsHebrew": {0x590, 0x5FF},
	"IsArabic": {0x600, 0x6FF}, "IsDevanagari": {0x900, 0x97F}, "IsBengali": {0x980, 0x9FF}, "IsTamil": {0xB80, 0xBFF},
	"IsThai": {0xE00, 0xE7F}, "IsGeorgian": {0x10A0, 0x10FF}, "IsLatinExtendedAdditional": {0x1E00, 0x1EFF},
	"IsGreekExtended": {0x1F00, 0x1FFF}, "IsGeneralPunctuation": {0x2000, 0x206F}, "IsCurrencySymbols": {0x20A0, 0x20CF},
	"IsMathematicalOperators": {0x2200, 0x22FF}, "IsHiragana": {0x3040, 0x309F}, "IsKatakana": {0x30A0, 0x30FF},
	"IsCJKUnifiedIdeographs": {0x4E00, 0x9FFF}, "IsHangulSyllables": {0xAC00, 0xD7A3},
}

// property returns a category such as Lu or a block such as IsGreek, or nil.
func property(name string) runeSet {
	if block, ok := blocks[name]; ok {
		return runeSet{block}
	}
	table := unicode.Categories[name]
	if table == nil {
		return nil
	}
	var set runeSet
	add := func(low, high, stride rune) {
		if stride == 1 {
			set = append(set, span{low, high})
			return
		}
		for r := low; r <= high; r += stride {
			set = append(set, span{r, r})
		}
	}
	for _, r := range table.R16 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	for _, r := range table.R32 {
		add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
	}
	return set.union(nil)
}

func (s runeSet) union(other runeSet) runeSet {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	merged := all[:0]
	for _, next := range all {
		if last := len(merged) - 1; last >= 0 && next.low <= merged[last].high+1 {
			merged[last].high = max(merged[last].high, next.high)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func (s runeSet) complement() runeSet {
	var gaps runeSet
	var from rune
	for _, taken := range s {
		if taken.low > from {
			gaps = append(gaps, span{from, taken.low - 1})
		}
		from = taken.high + 1
	}
	if from <= unicode.MaxRune {
		gaps = append(gaps, span{from, unicode.MaxRune})
	}
	return gaps
}

// String writes the set as a class of Go's regular expressions.
func (s runeSet) String() string {
	if len(s) == 0 {
		return `[^\x00-\x{10FFFF}]`
	}
	var class strings.Builder
	for _, r := range s {
		fmt.Fprintf(&class, `\x{%x}-\x{%x}`, r.low, r.high)
	}
	return "[" + class.String() + "]"
}
