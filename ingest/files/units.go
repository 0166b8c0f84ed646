package files

import (
	"fmt"
	"strings"
	"sync"

	"golang.org/x/text/currency"
)

// units maps what may stand beside a number to the name by which units are
// compared. Nothing that scales a number, as the K of 5K does, may be in it.
var units = sync.OnceValue(func() map[string]string {
	units := map[string]string{}
	add := func(unit string) {
		if len(unit) > 1 || unit == "$" || unit == "%" {
			units[unit], units[unit+"."] = unit, unit
		}
	}
	for _, unit := range strings.Fields("% ％ ￥ 円 元 원 руб грн лв Fr S$ NT$ S/ TL B/") {
		add(unit)
	}
	for all := currency.Query(currency.Historical); all.Next(); {
		unit := all.Unit()
		code, sign := unit.String(), fmt.Sprint(currency.NarrowSymbol(unit))
		for _, variant := range []string{code, sign, fmt.Sprint(currency.Symbol(unit)), code + sign, code[:2] + sign, sign + code[:2]} {
			if len(sign) > 1 || sign == "$" || variant == code {
				add(variant)
			}
		}
	}
	return units
})
