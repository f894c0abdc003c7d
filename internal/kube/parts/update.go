package parts

import (
	"maps"
	"slices"
)

// An update is one call of [Set.Update].
type update[P any] struct {
	*Set[P]
	planner Planner[P]
	// loose has the members that are in no part in force, each with its new part, or nil if that is yet to be planned.
	loose map[Key]*part[P]
	// drops counts the plans that the planner has been told to drop.
	drops int
}

func (u *update[P]) plan(members []Key) *part[P] {
	p := &part[P]{members: members}
	p.plan, p.Footprint = u.planner.Plan(members)
	p.Taken = append(p.Taken, members...)
	return p
}

// dissolve takes a part out of force, unless it is nil.
func (u *update[P]) dissolve(p *part[P]) {
	if p == nil {
		return
	}
	u.remove(p)
	u.planner.Drop(p.plan)
	u.drops++
	for _, member := range p.members {
		u.loose[member] = nil
	}
}

// dissolveAll dissolves the parts that have taken or read a key.
func (u *update[P]) dissolveAll(key Key) {
	u.dissolve(u.taker[key])
	for p := range u.readers[key] {
		u.dissolve(p)
	}
}

// settle returns new parts for all loose members, which clash neither with each other nor with those in force.
func (u *update[P]) settle() []*part[P] {
	for {
		drafts := u.drafts()
		drops := u.drops
		for _, p := range drafts {
			for _, key := range p.Taken {
				u.dissolveAll(key)
			}
			for _, key := range p.Read {
				u.dissolve(u.taker[key])
			}
		}
		if u.drops == drops && !u.planGroups(clashing(drafts)) {
			return drafts
		}
	}
}

// drafts returns, in order, the loose members' new parts. For one that has none, it gives a part with the guess, and no plan.
func (u *update[P]) drafts() (list []*part[P]) {
	for _, member := range slices.SortedFunc(maps.Keys(u.loose), Compare) {
		switch p := u.loose[member]; {
		case p == nil:
			list = append(list, &part[P]{members: []Key{member}, Footprint: u.alone[member]})
		case p.members[0] == member:
			list = append(list, p)
		}
	}
	return list
}

// planGroups makes one part of each group that is not one already, and reports whether there was any.
func (u *update[P]) planGroups(groups [][]*part[P]) (planned bool) {
	for _, group := range groups {
		var members []Key
		for _, p := range group {
			members = append(members, p.members...)
		}
		if len(group) == 1 && u.loose[members[0]] != nil {
			continue
		}
		slices.SortFunc(members, Compare)
		joined := u.plan(members)
		for _, member := range members {
			u.loose[member] = joined
		}
		planned = true
	}
	return planned
}

// clashing groups some parts, so that none clashes with one of another group.
func clashing[P any](all []*part[P]) (groups [][]*part[P]) {
	leaders := make([]int, len(all)) // each part's is an earlier one of its group, or itself
	leaderOf := func(i int) int {
		for leaders[i] != i {
			leaders[i] = leaders[leaders[i]]
			i = leaders[i]
		}
		return i
	}
	takers := map[Key]int{}
	for i, p := range all {
		leaders[i] = i
		for _, key := range p.Taken {
			takers[key] = i
		}
	}
	for i, p := range all {
		for _, key := range slices.Concat(p.Taken, p.Read) {
			if taker, isTaken := takers[key]; isTaken {
				a, b := leaderOf(i), leaderOf(taker)
				leaders[max(a, b)] = min(a, b)
			}
		}
	}

	groups = make([][]*part[P], len(all))
	for i, p := range all {
		groups[leaderOf(i)] = append(groups[leaderOf(i)], p)
	}
	return slices.DeleteFunc(groups, func(group []*part[P]) bool { return group == nil })
}
