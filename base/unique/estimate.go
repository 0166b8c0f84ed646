package unique

import "math"

// tally has what an estimate needs of the registers: from bit zerosShift up, how many
// are zero, and below that the sum of 2^-rank, in units of 2^-(highRank-1).
//
// Invariant: an estimate is, to the last bit, that of axiomhq/hyperloglog, since bills rest on
// its figures. It adds floats in register order. With every rank under highRank none of
// those additions rounds, so an integer sum in any order is the same.
type tally uint64

const (
	highRank   = 32 // one hash in two billion has such a rank
	zerosShift = 48

	zeroTally  tally = 1<<zerosShift | 1<<(highRank-1)
	emptyTally       = registerCount * zeroTally
)

// tallyOf has the tally of one register, by rank. A high rank adds nothing.
var tallyOf = func() (of [256]tally) {
	of[0] = zeroTally
	for rank := 1; rank < highRank; rank++ {
		of[rank] = 1 << (highRank - 1 - rank)
	}
	return of
}()

func (t tally) zeros() int { return int(t >> zerosShift) }

func (t tally) sum() float64 { return float64(t&(1<<zerosShift-1)) / (1 << (highRank - 1)) }

func (r *registers) tally() (t tally, hasHighRank bool) {
	var ranks uint64
	for i := 0; i <= registerCount-8; i += 8 {
		w := (*[8]byte)(r[i : i+8])
		t += tallyOf[w[0]] + tallyOf[w[1]] + tallyOf[w[2]] + tallyOf[w[3]] + tallyOf[w[4]] + tallyOf[w[5]] + tallyOf[w[6]] + tallyOf[w[7]]
		ranks |= r.word(i)
	}
	return t, above(ranks, highRank-1) != 0
}

// roundedSum returns the sum of 2^-rank, rounded after each register.
func (r *registers) roundedSum() (sum float64) {
	for _, rank := range r {
		sum += 1 / float64(int64(1)<<rank)
	}
	return sum
}

// estimate is LogLog-Beta, with the coefficients that axiomhq/hyperloglog has for 2^14 registers.
// Rearranging the arithmetic would change how it rounds.
func estimate(sum, zeros float64) uint64 {
	m := float64(registerCount)
	alpha := 0.7213 / (1 + 1.079/m)
	return uint64(alpha*m*(m-zeros)/(sum+beta(zeros)) + 0.5)
}

//nolint:staticcheck // written as in the reference, to round as it does on every processor
func beta(zeros float64) float64 {
	l := math.Log(zeros + 1)
	return -0.371009760230692*zeros +
		0.00978811941207509*l +
		0.185796293324165*math.Pow(l, 2) +
		0.203015527328432*math.Pow(l, 3) +
		-0.116710521803686*math.Pow(l, 4) +
		0.0431106699492820*math.Pow(l, 5) +
		-0.00599583540511831*math.Pow(l, 6) +
		0.000449704299509437*math.Pow(l, 7)
}
