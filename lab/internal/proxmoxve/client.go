package proxmoxve

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/provider"
)

// client is the plugin's connection to the API.
type client struct {
	base, token string
	http        *http.Client
}

var tokenPattern = regexp.MustCompile(`^[^@\s]+@[^!\s]+![^=\s]+=\S+$`)

func (c *client) configure(config provider.Properties) error {
	// Configuration arrives as text or as typed values, depending on the SDK.
	get := func(key resource.PropertyKey) string { return fmt.Sprint(config[key].V) }
	endpoint := strings.TrimSuffix(get("endpoint"), "/")
	switch c.token = get("apiToken"); {
	case !strings.HasPrefix(endpoint, "https://"):
		return errors.New("endpoint must be an https:// URL")
	case !tokenPattern.MatchString(c.token):
		return errors.New("the API token must be in the format 'USER@REALM!TOKENID=UUID'")
	}
	c.base = endpoint + "/api2/json"
	c.http = &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: get("insecure") == "true"}, //nolint:gosec // the stack's own choice
	}}
	return nil
}

// form is a call's parameters. Those that are empty are not sent.
type form map[string]string

// remove asks Proxmox to delete an option.
func (f form) remove(option string) { f["delete"] = strings.TrimPrefix(f["delete"]+","+option, ",") }

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func (c *client) get(ctx context.Context, path string, result any) error {
	return c.do(ctx, http.MethodGet, path, nil, result)
}

func (c *client) do(ctx context.Context, method, path string, parameters form, result any) error {
	values := url.Values{}
	for name, value := range parameters {
		if value != "" {
			values.Set(name, value)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, strings.NewReader(values.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "PVEAPIToken="+c.token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply := struct {
		Data    any
		Message string
		Errors  map[string]string
	}{Data: result}
	if err = json.NewDecoder(response.Body).Decode(&reply); response.StatusCode == http.StatusOK {
		return err
	}
	reason := strings.TrimSpace(reply.Message)
	for name, problem := range reply.Errors {
		reason += fmt.Sprintf(" (%s: %s)", name, problem)
	}
	return fmt.Errorf("received an HTTP %d response - Reason: %s", response.StatusCode, reason)
}

// poll asks for a task or a VM until it has a status, and returns a task's exit status.
func (c *client) poll(ctx context.Context, path, status string) (string, error) {
	var now struct{ Status, ExitStatus string }
	var failed error
	timeout := proc.Wait(ctx, path+" to be "+status, 5*time.Minute, func() error {
		if failed = c.get(ctx, path, &now); failed != nil || now.Status == status {
			return nil //nolint:nilerr // it ends the wait, and is returned below
		}
		return errors.New("it is " + now.Status)
	})
	return now.ExitStatus, errors.Join(failed, timeout)
}

// task makes a call that starts a task, and waits for its outcome.
func (c *client) task(ctx context.Context, method, path string, parameters form) error {
	var id string
	if err := c.do(ctx, method, path, parameters, &id); err != nil {
		return err
	}
	outcome, err := c.poll(ctx, "/nodes/"+strings.Split(id, ":")[1]+"/tasks/"+url.PathEscape(id)+"/status", "stopped")
	if err == nil && outcome != "OK" {
		return fmt.Errorf("task %q failed to complete with exit code: %s", id, outcome)
	}
	return err
}
