// Package store holds what should be running, and keeps the rules of an endpoint's lifecycle.
//
// A change takes two steps. A Load method does what is slow, such as looking up names, with no lock held. Then
// one transaction stores the result: [Store.Apply], [Store.Replace], [Store.Configure], [Store.Restore] or
// [Store.ApplyEntries]. Transactions are private to the package. Anyone may read a [View], which never changes.
//
// The files, by what they are about:
//
//	store, txn, tables, rows, find      the store, a transaction, the tables, and how to read them
//	apply, replace, configure, drain    the operations
//	events, snapshot, lifecycle ...     what a transaction does to endpoints, holds and overrides
//	ejections, trials, deploys          what follows from the traffic, and what a deploy keeps
//	definitions, claims, rivals ...     which definition and which route is in force
//	settings, listeners, rule_sets      what the config lays down for all services
//	certificates, acme, for_acme        certificates, and the store as package acme sees it
//	existing*, follow_*                 the user's own backends, and what follows files, names and traffic
//	preview*                            what a change would do
//	compile, for_loop, observe          the store as package reconcile sees it
//	progress, problems, history         waiting for HAProxy, and what has happened
//	disk, backup, fleet_*               the state file, backups, and a fleet's log
package store
