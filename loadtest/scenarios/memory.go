package scenarios

import "counterd/loadtest/pressure"

func init() {
	for _, c := range pressure.Cases {
		register(Scenario{Name: c.Name, About: c.About, Run: c.Run})
	}
}
