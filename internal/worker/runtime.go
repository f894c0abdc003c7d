package worker

// Runtime prepares a config for what changes with no reload: services that come and go, and their rules.
type Runtime[Pool any] struct {
	// Shapes has what each section has lines for, by its name.
	Shapes map[string][]string
	// Rules has the entries of the maps of rules, by the name of the file.
	Rules map[string]map[string]string
	// Profiles lets HAProxy 3.4 add backends that have the settings of one of Kinds, or of one that is there.
	// Spares declares some ahead for older versions.
	Profiles, Spares bool
	Kinds            []Pool
	// Lua has the config load a script, if HAProxy can. Otherwise it does so only for rules that need one.
	Lua bool
	// NamesPools is whether the worker that is to take some commands has [PoolsVariable].
	NamesPools bool
}

// Identity tells the settings of backends apart.
type Identity struct {
	// Fingerprint changes with any setting of a backend that only a reload can change.
	Fingerprint string
	// Profile is the same for backends that differ only in what can be set at run time. It is empty for
	// one that cannot be added then, such as one with a snippet.
	Profile string
}
