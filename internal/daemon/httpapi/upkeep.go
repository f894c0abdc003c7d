package httpapi

import (
	"encoding/json"
	"net/http"

	"github.com/lbctl/lbctl/internal/daemon/doctor"
)

func (a *API) postReload(w http.ResponseWriter, r *http.Request) error {
	if err := a.Controller.Reload(r.Context()); err != nil {
		return err
	}
	return reply(w, a.Controller.Status().HAProxy)
}

// postDoctor is no GET, since it runs HAProxy's check.
func (a *API) postDoctor(w http.ResponseWriter, r *http.Request) error {
	patient := doctor.Patient{Controller: a.Controller, Status: a.Status().Status}
	if a.Daemon != nil {
		patient.ConfigFile = a.Daemon.ConfigFile()
	}
	return reply(w, doctor.Examine(r.Context(), patient))
}

// postBackup is no GET, since those are open to every local user.
func (a *API) postBackup(w http.ResponseWriter, _ *http.Request) error {
	backup, err := a.Controller.Backup()
	if err != nil {
		return err
	}
	return reply(w, json.RawMessage(backup))
}

func (a *API) postRestore(w http.ResponseWriter, r *http.Request) error {
	body, done, err := admit(w, r)
	if err != nil {
		return err
	}
	defer done()

	revision, err := a.changer().Restore(r.Context(), body, caller(r))
	if err != nil {
		return err
	}
	return reply(w, Applied{Revision: revision})
}
