package worker

// Confinement is what keeps workers from reaching the sockets in the state folder, through which they hand off.
type Confinement struct {
	// Chroot, User and BindPrefix are as in [BaseConfig].
	Chroot, User, BindPrefix string
	// SocketDir is a folder for those sockets, if the workers have no chroot and their user cannot enter Dir.
	SocketDir string
}

// BaseConfig is what our file must know of the user's config, which it is loaded beside.
type BaseConfig struct {
	// Chroot and User are the folder that workers are confined to, and the name or id that they run as.
	Chroot, User string
	// BindPrefix is what unix-bind puts in front of the path of each socket. It ends in a slash only if it is a folder.
	BindPrefix string
	// Unread is why that config could not be read to its end.
	Unread string
	// HasStateFile is whether that config names a server-state-file, of which HAProxy takes only one.
	HasStateFile bool
	// Settings has that config's global lines about TLS, Lua, the size of messages and
	// zero-warning, and the word default-server if a named defaults section has that.
	Settings string
	// Version is any text that changes when that config does, if that is to cause a reload.
	Version string
}
