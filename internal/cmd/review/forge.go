package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// forge is one pull request on GitHub or Gitea, whose comment APIs agree.
type forge struct{ issues, number, token string }

// bots are the accounts behind each forge's own workflow token. A person's comment is never edited.
var bots = []string{"github-actions[bot]", "gitea-actions"}

func forgeFrom(env func(string) string) (forge, error) {
	for _, name := range []string{"GITHUB_API_URL", "GITHUB_REPOSITORY", "PULL_REQUEST", "FORGE_TOKEN"} {
		if env(name) == "" {
			return forge{}, fmt.Errorf("%s is not set; the workflow must give it to this step", name)
		}
	}
	issues := strings.TrimRight(env("GITHUB_API_URL"), "/") + "/repos/" + env("GITHUB_REPOSITORY") + "/issues/"
	return forge{issues, env("PULL_REQUEST"), env("FORGE_TOKEN")}, nil
}

// upsert replaces our earlier comment, or makes the first.
func (f forge) upsert(ctx context.Context, body string) error {
	if !strings.HasPrefix(body, marker) || len(body) > maxComment {
		return errors.New("standard input is not what `review write` prints; see why that step failed")
	}
	id, err := f.find(ctx)
	if err != nil {
		return err
	}
	method, path := http.MethodPost, f.number+"/comments"
	if id != 0 {
		method, path = http.MethodPatch, fmt.Sprint("comments/", id)
	}
	payload, err := json.Marshal(struct {
		Body string `json:"body"`
	}{body})
	if err == nil {
		_, _, err = f.call(ctx, method, path, payload)
	}
	return err
}

func (f forge) find(ctx context.Context) (int64, error) {
	for page, more := 1, true; more; page++ {
		answer, header, err := f.call(ctx, http.MethodGet, fmt.Sprintf("%s/comments?per_page=100&page=%d", f.number, page), nil)
		if err != nil {
			return 0, err
		}
		var comments []struct {
			ID   int64
			Body string
			User struct{ Login string }
		}
		if err := json.Unmarshal(answer, &comments); err != nil {
			return 0, fmt.Errorf("the list of comments: %w", err)
		}
		for _, c := range comments {
			if slices.Contains(bots, c.User.Login) && strings.HasPrefix(c.Body, strings.TrimSpace(marker)) {
				return c.ID, nil
			}
		}
		more = len(comments) > 0 && strings.Contains(header.Get("Link"), `rel="next"`)
	}
	return 0, nil
}

func (f forge) call(ctx context.Context, method, path string, payload []byte) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, f.issues+path, bytes.NewReader(payload))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Authorization", "token "+f.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, nil, fmt.Errorf("%s %s: %s; the token needs permission to write to pull requests", method, request.URL.Path, response.Status)
	}
	answer, err := io.ReadAll(response.Body)
	return answer, response.Header, err
}
