// Package spec has lbctl's plain data: the definitions that a program gives to a Controller, such as
// [Service] and [Event], and what it gets back, such as [Status]. Package lb has an alias for each type, constant and
// error here, so few programs need to import this one.
//
// The JSON names are the keys of lbctl's config file and of its HTTP API, and are part of its stored formats.
// The package imports no other part of lbctl.
package spec
