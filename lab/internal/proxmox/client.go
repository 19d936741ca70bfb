//go:build linux

package proxmox

import (
	"bytes"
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
	get := func(key string) string {
		if value, ok := config.Mappable()[key]; ok {
			return fmt.Sprint(value)
		}
		return ""
	}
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

func (c *client) do(ctx context.Context, method, path string, body, result any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "PVEAPIToken="+c.token)
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply := struct {
		Data    any
		Message string
	}{Data: result}
	if err = json.NewDecoder(response.Body).Decode(&reply); response.StatusCode != http.StatusOK {
		return fmt.Errorf("received an HTTP %d response - Reason: %s", response.StatusCode, reply.Message)
	}
	return err
}

// task starts a task on a host and waits for its outcome.
func (c *client) task(ctx context.Context, host, method, path string) error {
	var id string
	if err := c.do(ctx, method, path, nil, &id); err != nil {
		return err
	}
	var t task
	err := proc.Wait(ctx, "task "+id, 2*time.Minute, func() error {
		if err := c.do(ctx, http.MethodGet, "/nodes/"+host+"/tasks/"+url.PathEscape(id)+"/status", nil, &t); err != nil || t.Status == "stopped" {
			return err
		}
		return errors.New("still running")
	})
	if err == nil && t.ExitStatus != "OK" {
		return errors.New(t.ExitStatus)
	}
	return err
}

func isMissing(err error) bool { return err != nil && strings.HasSuffix(err.Error(), missing) }
