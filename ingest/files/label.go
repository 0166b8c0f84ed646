package files

import (
	"encoding/binary"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// label is how plainly a cell calls its row a total.
type label int

const (
	noLabel label = iota
	// phrase starts or ends with a word for total, and may well be a name: "Total Wine", "Brand Total".
	phrase
	// word is only such a word, and could be a name: "Total".
	word
	// caption is hardly a name: "Total: Account", "Total for Brand", "Grand Total".
	caption
)

// totalLabels are what spreadsheets and ad reports call a total, in lower case.
// A total in another language is still noticed by its numbers.
var totalLabels = func() map[string]label {
	labels := map[string]label{}
	for kind, list := range map[label]string{
		phrase: "all,alle,tous,todos",
		word: "total,totals,sum,summary,overall,(all),all campaigns,totaux,somme,totale,totali,totaal,totalt,totales,totais,suma,soma,summe,gesamt,insgesamt," +
			"ergebnis,summa,i alt,yhteensä,razem,łącznie,celkem,spolu,összesen,toplam,jumlah,tổng,σύνολο,итого,итог,всего,усього,разом," +
			"合計,合计,计,計,汇总,集計,합계,요약,รวม,الإجمالي,المجموع,סה\"כ,कुल",
		caption: "grand total,grand totals,subtotal,sub-total,sub total,report total,account total,overall total,total général,sous-total," +
			"total general,total geral,totale complessivo,subtotale,eindtotaal,subtotaal,gesamtergebnis,gesamtsumme,zwischensumme,totalsumma," +
			"suma końcowa,genel toplam,tổng cộng,общий итог,総計,总计,總計,小計,小计,총계,총합계,소계",
	} {
		for text := range strings.SplitSeq(list, ",") {
			labels[text] = kind
		}
	}
	return labels
}()

// readLabel returns a cell's label and, for a phrase, the rest of it.
func readLabel(cell []byte) (kind label, rest string) {
	if !mayBeLabel(cell) {
		return noLabel, ""
	}
	text := strings.TrimRightFunc(strings.ToLower(string(cell)), func(r rune) bool { return r == ':' || unicode.IsSpace(r) })
	if kind = totalLabels[text]; kind != noLabel {
		return kind, ""
	}
	endsWord := func(r rune) bool { return unicode.IsSpace(r) || r == ':' || r == '：' }
	for at, r := range text {
		if !endsWord(r) {
			continue
		}
		before, after := text[:at], strings.TrimSpace(text[at:])
		switch first := totalLabels[before]; {
		case first == caption, first == word && captionLink.MatchString(after):
			return caption, ""
		case first == word && totalledThing.MatchString(after), totalLabels[after] == word && totalledThing.MatchString(before):
			return word, ""
		case first == word:
			kind, rest = phrase, after
		case totalLabels[after] >= word && kind == noLabel:
			kind, rest = phrase, before
		}
	}
	return kind, rest
}

var (
	captionLink = regexp.MustCompile(`^([:：(]|[-–] |of |for )`)
	// totalledThing is what makes "Total cost" no likelier a name than "Total".
	totalledThing = regexp.MustCompile(`^(all )?(cost|spend|amount|click|impression|result|revenue|sale|campaign|account|row|all)s?$`)
)

// labelEnds is a Bloom filter of the first and the last three bytes of each
// label. It spares nearly every cell the work of readLabel.
var labelEnds = func() (filter [2][1 << 14]bool) {
	for text := range totalLabels {
		first, size := utf8.DecodeRuneInString(text)
		for _, variant := range []string{text, strings.ToUpper(text), string(unicode.ToUpper(first)) + text[size:]} {
			filter[0][hashEnd([]byte(variant))] = true
			filter[1][hashEnd([]byte(variant[len(variant)-3:]))] = true
		}
	}
	return filter
}()

const (
	startsLabel = 1 << iota
	endsLabel
)

// cellEdges says which bytes a label, or the dashes of a blank, may start and end with.
var cellEdges = func() (edges [256]uint8) {
	for c := range edges {
		if c <= '-' || c == ':' || c >= utf8.RuneSelf {
			edges[c] = startsLabel | endsLabel
		}
	}
	for text := range totalLabels {
		for _, variant := range []string{text, strings.ToUpper(text)} {
			edges[variant[0]] |= startsLabel
			edges[variant[len(variant)-1]] |= endsLabel
		}
	}
	return edges
}()

func hashEnd(text []byte) uint32 {
	return (uint32(binary.LittleEndian.Uint16(text)) | uint32(text[2])<<16 | 0x202020) * 2654435761 >> 18
}

func mayBeLabel(cell []byte) bool {
	if len(cell) > 0 && cell[len(cell)-1] == ':' {
		cell = cell[:len(cell)-1]
	}
	return len(cell) >= 3 && len(cell) <= 200 && (labelEnds[0][hashEnd(cell)] || labelEnds[1][hashEnd(cell[len(cell)-3:])])
}
