package fitness

import (
	"math"

	"parley.example/parley/market/auction"
)

func checkService(s *auction.Service) (complaint string) {
	for _, fitness := range s.Fitness {
		if !positive(fitness) || fitness > maxFitness {
			return "a fitness must be above 0 and at most 1000"
		}
	}
	switch {
	case s.Type != auction.Interactive && s.Type != auction.Deadline && s.Type != auction.Batch:
		return `its type must be "interactive", "deadline" or "batch"`
	case !positive(s.Work) || !positive(s.Rate):
		return "its work and rate must be positive"
	case s.Type != auction.Batch && !positive(s.Seconds):
		return `it needs "seconds", the time that a request may take`
	case s.Type == auction.Interactive && (!positive(s.Late) || s.Late >= 1):
		return `it needs "late", the share of requests that may take longer, above 0 and below 1`
	case s.Power != 0 && !positive(s.Power):
		return "its power must be positive"
	}
	return ""
}

func fitnessOf(s *auction.Service, area *auction.Area) float64 {
	if fitness, ok := s.Fitness[area.Class]; ok {
		return fitness
	}
	return 1
}

// headroom is the power that each thread must keep spare. In an M/M/1 queue, a
// response takes longer than t with probability exp(-(mu - lambda) t).
func headroom(s *auction.Service) float64 {
	if s.Type != auction.Interactive {
		return 0
	}
	return -s.Work * math.Log(s.Late) / s.Seconds
}

// threadsFor returns how many threads of some power a service needs, or zero if
// no number of them would keep its promise.
func threadsFor(s *auction.Service, power float64) int64 {
	usable := power - headroom(s)
	if !positive(usable) || power < s.Power || s.Type == auction.Deadline && power*s.Seconds < s.Work {
		return 0
	}
	return int64(min(max(1, math.Ceil(s.Rate/usable)), auction.MaxUnits+1))
}
