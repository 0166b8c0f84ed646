package scenarios

import "counterd/loadtest/growth"

func init() {
	register(Scenario{Name: "growth-groups", About: "the CPU to page through a whole result, ranked and by the second field, at 10x the groups", Run: growth.Groups})
	register(Scenario{Name: "growth-buckets", About: "the CPU of an hourly series that filters on the second field, at 10x the buckets", Run: growth.Buckets})
	register(Scenario{Name: "growth-rollups", About: "the CPU of an import, at 10x the rollups", Run: growth.Rollups})
}
