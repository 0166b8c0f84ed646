package files

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"counterd/base/decimal"
	"counterd/counters/event"
	"counterd/counters/rules"
)

// readReport imports a table as a file and as a pipe, which must agree, and returns its records.
func readReport(t *testing.T, content string, o Options) ([]event.Record, error) {
	t.Helper()
	var file, pipe taken
	_, err := file.take(saved(t, "report", content), o, "")
	if _, pipeErr := pipe.take(piped(content), o, ""); fmt.Sprint(err) != fmt.Sprint(pipeErr) || format(file.records) != format(pipe.records) {
		t.Errorf("%.300s\na file gives %.300s, %v\na pipe gives %.300s, %v", content, format(file.records), err, format(pipe.records), pipeErr)
	}
	return file.records, err
}

func linesOf(records []event.Record) (lines []int64) {
	for _, r := range records {
		lines = append(lines, r.Offset)
	}
	return lines
}

var reportFields = []rules.Input{{Name: "clicks", Number: true}, {Name: "cost", Number: true}, {Name: "name"}}

// In each table " / " ends a line, "=" marks a row to leave out, and "?" the first that stops the import.
func TestTotals(t *testing.T) {
	for name, table := range map[string]string{
		"google":                "status,name,cost / On,Brand,12.50 / On,Shoes,20.25 / =Total: Filtered, --,32.75 / =Total: Account,,990 / =Total: Video,,0",
		"google, few columns":   "name,cost / Brand,12.50 / Shoes,20.25 / =Total: Account,99.10 / =Total: Search,7",
		"google, by day":        "day,name,cost / 1 May,Brand,5 / 2 May,Brand,6 / =,Total: Account,40 / =1 May,Total: Account,19 / =2 May,Total: Account,21",
		"google, on top":        "status,name,cost / =Total: Account,--,99 / =Total: Search,--,7 / On,Brand,12.50 / On,Shoes,20.25",
		"german":                "name;cost / Marke;12,50 / Schuhe;1.020,25 / =Gesamt: Konto;2.000,00",
		"french":                "name;cost / Marque;12,50 / Pulls;20,25 / =Total\u00a0: campagnes;40,00",
		"japanese":              "name,cost / a,1200 / b,300 / =合計,1500",
		"russian":               "name,cost / a,1200 / b,300 / =ИТОГО:,1500",
		"microsoft":             "name,type,cost / a,Search,4 / b,Search,5 / =Total,-,9 / =©2025 Microsoft Corporation. All rights reserved.",
		"microsoft, resaved":    "name,type,cost / a,Search,4 / b,Search,5 / =@2025 Microsoft Corporation. All rights reserved.,,",
		"tiktok":                "name,cost / a,4 / b,5 / =Total of 2 results,9",
		"what is totalled":      "name,cost / a,10 / b,20 / =Total cost,30",
		"one campaign":          "name,cost / Brand,12.50 / =Total,12.50",
		"rounded":               "name,cost / a,0.33 / b,0.33 / c,0.33 / =Total,1.00",
		"on top":                "name,cost / =Total,30 / a,10 / b,20",
		"at both ends":          "name,cost / =Total,35.5 / a,10 / Total Wine,5.5 / b,20 / =Total,35.5",
		"reach is no sum":       "name,clicks,cost / =,2900,112.75 / a,1200,12.50 / b,2300,100.25",
		"no name, last":         "name,cost / a,12.50 / b,20.25 / =,32.75",
		"subtotals":             "name,cost / a,1 / b,2 / =Subtotal,3 / c,4 / =Subtotal,4 / =Grand Total,7",
		"subtotals by a word":   "name,cost / a,10 / b,20 / =Total,30 / c,4 / d,5 / =Total,9",
		"excel's subtotals":     "name,cost / Brand,1 / Brand,2 / =Brand Total,3 / Hats,4 / =Hats Total,4 / =Grand Total,7",
		"french subtotals":      "name,cost / Brand,1 / Brand,2 / =Total Brand,3 / Hats,4 / =Total Hats,4 / =Total général,7",
		"pivot, three levels":   "name,land,os,cost / A,US,ios,1 / ,,mac,2 / =,US Total,,3 / ,DE,ios,4 / =,DE Total,,4 / =A Total,,,7 / B,US,ios,5 / =,US Total,,5 / =B Total,,,5 / =Grand Total,,,12",
		"above their groups":    "name,land,cost / =A,Total,30 / A,US,10 / A,DE,20 / =B,Total,11 / B,US,5 / B,DE,6",
		"no number is read":     "name,spend,ctr / a,12.50,3% / b,20.25,4% / =Total,32.75,3.6%",
		"signs":                 `name,cost / a,"$1,200.50" / b,($200.25) / =Total,"$1,000.25"`,
		"named first":           "name,cost / Total,7 / a,12.50 / b,20.25",
		"named between":         "name,cost / a,12.50 / Total,100 / b,20.25",
		"named last":            "name,cost / a,12.50 / b,20.25 / Total,7",
		"only reach is read":    "name,clicks,views,spend / =,3100,5000,112.75 / a,1200,2000,12.50 / b,2300,3000,100.25",
		"a type of budget":      "name,budget,end,cost / a,Daily,May,12.50 / b,Total,,20.25",
		"types of budget":       "name,budget,cost / a,Daily,10 / b,Daily,20 / c,Total,30 / d,Daily,5 / e,Total,7",
		"a brand's own Total":   "name,land,cost / Colgate,US,120.50 / Colgate Total,US,731.10 / Crest,US,200",
		"all, as a name":        "name,cost / a,10 / b,20 / All,7",
		"named, and a total":    "name,cost / a,12.50 / Total,7 / b,20.25 / =Total,39.75",
		"named, before a total": "status,name,cost / On,a,12.50 / On,Total,7 / On,Total Wine,3 / =Total: Account,,50",
		"named, all ones":       "name,cost / a,1 / Total,1 / b,1 / Total,1",
		"wine":                  "name,cost / Total Wine,5 / a,10 / b,15 / Total Wine,30 / c,1 / Wine Total,61",
		"a search term":         "name,cost / a,10 / total: war,3 / b,15",
		"joined reports":        "name,cost / a,1 / b,2 / =Total: Account,9 / =Total: Search,2 / =name,cost / c,4 / =Total: Account,8",
		"chance":                "name,cost / a,100 / b,200 / c,300",
		"missing names":         "name,cost / ,5 / a,1 / b,2 / ,3 / c,12.5 / ,7.25",
		"numbered rows":         "id,name / 1,a / 2,b / 3,",

		"largest, and last": "name,cost / a,12.50 / b,20.25 / ?Total,100",
		"distinct users":    "name,clicks / a,120 / b,230 / c,80 / ?Total,390",
		"a budget on top":   "name,budget,land,cost / ?a,Total,,44.36 / b,Daily,DE,32.48 / c,Daily,US,16.60",
		"wine, by chance":   "name,land,cost / a,US,10 / b,DE,20 / ?Total Wine,,30",
		"a brand twice":     "name,cost / Colgate,500 / ?Colgate Total,500 / Crest,200",
		"margins":           "name,cost / a,10 / b,20 / c,15 / ?All,45",
		"small, no name":    "name,cost / ?,9 / a,4 / b,5",
		"equal budgets":     "name,land,cost / a,US,500 / ?Total Wine,,500",
		"a blank, no sum":   "name,land,cost / a,US,12.50 / ?Summary,,20.25",
		"nearly":            "name,cost / a,12.50 / b,20.25 / ?Total,34",
		"unknown word":      "name,cost / a,12.50 / b,20.25 / ?Kopā,32.75",
		"unknown, on top":   "name,cost / ?Kopā,32.75 / a,12.50 / b,20.25",
		"a phrase":          "name,cost / a,12.50 / b,20.25 / ?Total Shopping,32.75",
		"a phrase between":  "name,cost / a,12.50 / b,20.25 / ?Search total,32.75 / c,1",
		"round, no name":    "name,cost / ?,30 / a,10 / b,20",
		"meta, one row":     "name,cost / ?,112.75 / a,112.75",
		"a lone subtotal":   "name,cost / a,10 / b,20 / ?Total,30 / c,5",
		"a footnote":        "name,land,cost / a,US,1 / b,DE,2 / ?Source: our books,,",
		"unnamed subtotal":  "name,land,cost / A,US,10 / A,DE,20 / ?A,,30 / B,US,7",
	} {
		var content string
		var events []int64
		var unsure int64
		for i, row := range strings.Split(table, " / ") {
			switch line := int64(i + 1); {
			case row[0] == '?':
				unsure = line
			case row[0] != '=' && i > 0:
				events = append(events, line)
			}
			content += strings.TrimLeft(row, "=?") + "\n"
		}
		expect := func(totals string, want []int64) {
			t.Helper()
			if records, err := readReport(t, content, Options{Fields: reportFields, Cells: Cells{Totals: totals}}); err != nil || !slices.Equal(linesOf(records), want) {
				t.Errorf("%s, --totals %q: got lines %v, %v; want %v", name, totals, linesOf(records), err, want)
			}
		}
		if unsure == 0 {
			expect("", events)
			continue
		}
		if records, err := readReport(t, content, Options{Fields: reportFields}); records != nil || !strings.HasPrefix(fmt.Sprint(err), fmt.Sprintf("line %d: ", unsure)) {
			t.Errorf("%s: got lines %v, %v; want a stop at line %d", name, linesOf(records), err, unsure)
		}
		expect(TotalsSkip, events)
		all := slices.Sorted(slices.Values(append(events, unsure)))
		expect(TotalsCount, all)
		expect(TotalsOff, all)
	}
}

func TestSubtotalsThatLookLikeEventsStopTheImport(t *testing.T) {
	records, err := readReport(t, "name,cost\nBrand,30\nUS,10\nDE,20\nHats,5\nUS,5\nGrand Total,35\n", Options{Fields: reportFields})
	if records != nil || !strings.Contains(fmt.Sprint(err), "line 7") || !strings.Contains(err.Error(), "2 times as much") {
		t.Errorf("got %s, %v", format(records), err)
	}
	const byAge = "name,age,cost\n,,112.75\nBrand,All,12.50\nBrand,young,2.50\nBrand,old,10.00\nShoes,All,100.25\nShoes,young,100.25\n"
	if records, err = readReport(t, byAge, Options{Fields: reportFields}); records != nil || err == nil {
		t.Errorf("got %s, %v", format(records), err)
	}
}

func TestNumbers(t *testing.T) {
	// Each case is a column's cells, and what they become or part of the message.
	for cells, want := range map[string]string{
		"$1,234.50|$2|-$3.10|$-4|($5.25)|0|$ -|--": "1234.50|2|-3.10|-4|-5.25|0||",
		"1.234,50 €|12\u00a0€|−3,1 €|€.":           "1234.50|12|-3.1|€.",
		"USD 12.5|3 USD|USD1,000":                  "12.5|3|1000",
		"R$ 1.234,5":                               "1234.5",
		"US$5":                                     "5",
		"Rs.500|Rs 1,23,456.5":                     "500|123456.5",
		"1 234,5 zł":                               "1234.5",
		"CHF 1’234.50|CHF 1'000":                   "1234.50|1000",
		"1\u202f234|1\u2009000|3.1-|+2|.5|1e3":     "1234|1000|-3.1|2|.5|1e3",
		"12.5%|3 %|0":                              "12.5|3|0",
		"5K|5M€|5 GB|100+|< 10%|(5|--5|1-2|n/a":    "5K|5M€|5 GB|100+|< 10%|(5|--5|1-2|n/a",
		"1.234|2":                                  "1.234|2",
		"1.200|2.000":                              "1.200|2.000",
		"1.200|1.200.000":                          "1200|1200000",
		"$1|€2":                                    `line 3, column "cost": "€2" is in another currency or unit than "$1" in line 2`,
		"50%|0.5":                                  `line 3, column "cost": "0.5" could be a fraction or a percentage`,
		"1.200|30":                                 `since "30" in line 3, column "cost" has no fraction`,
		"1.234|30|987":                             `since "30" in line 3, column "cost" has no fraction`,
		"S/.500|S/.30":                             "500|30",
		"€1.200":                                   "--decimal comma",
		"1,200":                                    "--decimal point",
	} {
		content := "name\tcost\n"
		for cell := range strings.SplitSeq(cells, "|") {
			content += "a\t" + cell + "\n"
		}
		records, err := readReport(t, content, Options{Fields: reportFields})
		var got []string
		for _, r := range records {
			var event struct{ Cost string }
			if err := json.Unmarshal(r.Value, &event); err != nil {
				t.Fatal(err)
			}
			got = append(got, event.Cost)
		}
		if err == nil && strings.Join(got, "|") != want || err != nil && (got != nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s:\n got %s, %v\nwant %s", cells, strings.Join(got, "|"), err, want)
		}
	}
}

func TestOddTables(t *testing.T) {
	for _, c := range []struct{ content, want, err string }{
		{content: "name,clicks,ctr\na,\"1,200\",0.5%\n", want: "2:{name:a,clicks:1200,ctr:0.5%}"},
		{content: "name;clicks;month\na;1.200;03.2025\nb;30;03.2025\n", err: "--decimal"},
		{content: "name\tcost\tmonth\na\t1,250\t01.03\n", err: "--decimal"},
		{content: "name,clicks,ids\na,\"1,200\",\"1,25\"\n", err: "--decimal"},
		{content: "name;clicks;cpc\na;1.200;0,50\n", want: "2:{name:a,clicks:1200,cpc:0,50}"},
		{content: "name,clicks,cost\na,1.200,\"0,50\"\n", want: "2:{name:a,clicks:1200,cost:0.50}"},
		{content: "name,cost,tags\na,1.234,\"1,2\"\nb,1.235,x\n", want: "2:{name:a,cost:1.234,tags:1,2} 3:{name:b,cost:1.235,tags:x}"},
		{content: "name\tcost\n\"a\t1\n\nb\"\t2\nc\t4\n", want: `2:{name:\a,cost:1}{name:b\,cost:2} 5:{name:c,cost:4}`},
		{content: "name\tx\tcost\n\"a\tx\t1\nb\t5\"\t2\n", want: `2:{name:\a,x:x,cost:1}{name:b,x:5\,cost:2}`},
		{content: "name\tcost\n\"a\nb\"\t2\n", want: `2:{name:a\u000ab,cost:2}`},
		{content: "name\tcost\n\"a\t1\nragged\nb\"\t2\n", err: "line 2: a quote opens a cell"},
		{content: "name,cost\nz,1\n\"a,1\nb\",2\n", err: "line 3: a quote opens a cell"},
		{content: "name,cost\n\"Dear Sir, hello\nbye\",2\n", want: `2:{name:Dear Sir, hello\u000abye,cost:2}`},
		{content: "name,cost\n#sale,1\n# the end\n", want: "2:{name:#sale,cost:1}"},
	} {
		records, err := readReport(t, c.content, Options{Fields: reportFields})
		if got := format(records); got != c.want || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%q:\n got %s, %v\nwant %s, %s", c.content, got, err, c.want, c.err)
		}
	}
}

func TestTheEndOfALongFileSettlesItsStart(t *testing.T) {
	const rows = surveyWholeSize / 1000
	long := strings.Repeat(strings.Repeat("x", 1020)+";1\n", rows)
	for _, c := range []struct {
		first, last, want, err, pipeErr string
	}{
		{first: "a;1.200", last: "b;0,5", want: "2:{name:a,cost:1200}", pipeErr: "--decimal"},
		{first: fmt.Sprintf(";%d.5", rows), last: "b;0.5", want: "3:", pipeErr: "--totals"},
		{first: "a;$1", last: "b;£1", err: "another currency", pipeErr: "another currency"},
		{first: "a;1", last: "b;1.200", want: "2:", err: "--decimal", pipeErr: "--decimal"},
		{first: fmt.Sprintf("Kopā;%d.5", rows), last: "b;0.5", err: "line 2: the row is the sum"},
		{first: "a;1", last: fmt.Sprintf("Total;%d", rows+1), want: "2:"},
	} {
		content := "name;cost\n" + c.first + "\n" + long + c.last + "\n"
		var file, pipe taken
		_, err := file.take(saved(t, "long", content), Options{Fields: reportFields}, "")
		got := format(file.records[:min(1, len(file.records))])
		if !strings.HasPrefix(got, c.want) || (err == nil) != (c.err == "") || err != nil && ((got == "") != (c.want == "") || !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%s … %s: got %s, %v", c.first, c.last, got, err)
		}
		_, err = pipe.take(piped(content), Options{Fields: reportFields}, "")
		if !strings.Contains(fmt.Sprint(err), c.pipeErr) || c.pipeErr == "" && (err != nil || c.err == "" && len(pipe.records) != rows+1) {
			t.Errorf("%s … %s, piped: got %d records, %v", c.first, c.last, len(pipe.records), err)
		}
	}
}

// Logs have missing names, few prices and campaigns named as totals are. None of
// their rows may be left out, and few logs may stop.
func TestEventsAreNotTakenForTotals(t *testing.T) {
	rng, stops := rand.New(rand.NewPCG(1, 2)), 0
	names := []string{"a", "b", "c", "d", "e", "f", "", "Total", "Total Wine", "summer-sale"}
	const logs = 1000
	for range logs {
		content, rows := "name,cost\n", 5+rng.IntN(60)
		for range rows {
			content += fmt.Sprintf("%s,%.2f\n", names[rng.IntN(len(names))], float64(1+rng.IntN(40))*0.25)
		}
		var s taken
		if _, err := s.take(piped(content), Options{Fields: reportFields}, ""); err != nil {
			stops++
		} else if len(s.records) != rows {
			t.Errorf("%d of %d rows were taken:\n%s", len(s.records), rows, content)
		}
	}
	if t.Logf("%d of %d stopped", stops, logs); stops > logs/25 {
		t.Fail()
	}
}

func TestNullWordsInJSON(t *testing.T) {
	null := Options{Cells: Cells{Null: []string{"-", "N/A", "-1"}}}
	for content, want := range map[string]string{
		`{"-":"-", "a": {"b":["N\/A",-1,-10]},"c":"a-b","d":"\"-\""}`: `1:{-:null, a: {b:[null,null,-10]},c:a-b,d:\-\}`,
		`[{"a": "-"}, {"a": "--"}]`:                                   "1:{a:null} 2:{a:--}",
		`{"a":"-"} {"a":"-"} {"a":-}` + "\n":                          "1:{a:null} {a:null} {a:-}",
	} {
		if records, err := readReport(t, content, null); err != nil || format(records) != want {
			t.Errorf("%s: got %s, %v", content, format(records), err)
		}
	}
}

func TestLogsThatShareCommentsAreEachTakenOnce(t *testing.T) {
	for _, c := range []struct {
		comments, a, b string
		options        Options
	}{
		{"#Version: 1.0\n#Fields: page cost\n", "/a\t1\n", "/b\t2\n", Options{Columns: []string{"page", "cost"}}},
		{"Daily export\n", "/a,1\n", "/b,2\n", Options{Columns: []string{"page", "cost"}}},
		{"// export\n", numbered(0, 1), numbered(1, 2), Options{}},
	} {
		var s taken
		for i, step := range []struct {
			content string
			added   int
		}{{c.a, 1}, {c.b, 1}, {c.a, 0}, {c.b + c.a, 1}, {c.b, 0}} {
			isEvent := func(r event.Record) bool { return r.Fault == "" && r.Value[0] == '{' }
			before := count(s.records, isEvent)
			if _, err := s.take(piped(c.comments+step.content), c.options, ""); err != nil || count(s.records, isEvent)-before != step.added {
				t.Errorf("%q, step %d: got %s, %v", c.comments, i, format(s.records), err)
			}
		}
	}
}

// A number keeps its digits, and the shortcut for one mark agrees with the patterns.
func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"($1,234.50)", "1.234,5 €", "0.125", "Rs.5", "1e-3", ",5-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		var n number
		if !n.parse([]byte(cell)) {
			return
		}
		digitsOf := func(text string) []byte {
			return slices.DeleteFunc([]byte(text), func(c byte) bool { return !isDigit(c) })
		}
		for mark, fits := range n.fits {
			plain := n.appendPlain(nil, decimalMark(mark))
			if _, err := decimal.Parse(plain); fits != numberPatterns[mark].Match(n.digits) ||
				fits && (err == decimal.ErrSyntax || !slices.Equal(digitsOf(cell), digitsOf(string(plain)))) { //nolint:errorlint // never wrapped
				t.Fatalf("%q with mark %d: fits %v, as %s, %v", cell, mark, fits, plain, err)
			}
		}
	})
}

// The shortcuts for plain lines give the cells and the escapes that the long ways do.
func FuzzSplitPlain(f *testing.F) {
	f.Add("a, b ,c\r")
	f.Add("a,,b c,-,,longer,é\\\t\xa2\xac,\x1a")
	f.Fuzz(func(t *testing.T, line string) {
		if got, want := countEscapes([]byte(line)), count([]byte(line), needsEscape); got != want {
			t.Fatalf("%q: %d escapes, not %d", line, got, want)
		}
		line, _, _ = strings.Cut(line, "\n")
		fast, full := rows{separator: ','}, rows{text: &text{buffer: []byte(line)}, separator: ','}
		if !fast.splitPlain([]byte(line)) {
			return
		}
		if _, err := full.split(len(line), true); err != nil || !slices.Equal(fast.joined, full.joined) || !slices.Equal(fast.ends, full.ends) {
			t.Fatalf("%q: %q, not %q, %v", line, fast.joined, full.joined, err)
		}
	})
}
