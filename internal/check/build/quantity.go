package build

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var quantity = regexp.MustCompile(`^([0-9.]+(?:[eE]\+?\d+)?)(?:(m)|([kKMGTPE])(i?))?$`)

// Quantity reads a Kubernetes quantity, in bytes or cores. It is 0 for anything else.
func Quantity(value any) float64 {
	m := quantity.FindStringSubmatch(fmt.Sprint(value))
	if m == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64) // Zero if it is no number.
	switch power := float64(1 + strings.Index("KMGTPE", strings.ToUpper(m[3]))); {
	case m[2] != "":
		return n / 1000
	case m[3] == "":
		return n
	case m[4] == "":
		return n * math.Pow(1000, power)
	default:
		return n * math.Pow(1024, power)
	}
}
