package main

import (
	"bytes"
	"cmp"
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

// forgeComment is a comment as the API reads and writes it.
type forgeComment struct {
	ID   int64                  `json:"id,omitempty"`
	Body string                 `json:"body"`
	User struct{ Login string } `json:"user,omitzero"`
}

// upsert replaces our earlier comment, or makes the first.
func (f forge) upsert(ctx context.Context, body string) error {
	if !strings.HasPrefix(body, marker) || len(body) > maxComment {
		return errors.New("standard input is not what `review write` prints; see why that step failed")
	}
	method, path := http.MethodPost, f.number+"/comments"
	for page, more := 1, true; more; page++ {
		answer, header, err := f.call(ctx, http.MethodGet, fmt.Sprintf("%s?per_page=100&page=%d", path, page), nil)
		var comments []forgeComment
		if err := cmp.Or(err, json.Unmarshal(answer, &comments)); err != nil {
			return fmt.Errorf("the list of comments: %w", err)
		}
		if i := slices.IndexFunc(comments, forgeComment.isOurs); i >= 0 {
			method, path = http.MethodPatch, fmt.Sprint("comments/", comments[i].ID)
			break
		}
		more = len(comments) > 0 && strings.Contains(header.Get("Link"), `rel="next"`)
	}
	payload, err := json.Marshal(forgeComment{Body: body})
	if err == nil {
		_, _, err = f.call(ctx, method, path, payload)
	}
	return err
}

func (c forgeComment) isOurs() bool {
	return slices.Contains(bots, c.User.Login) && strings.HasPrefix(c.Body, strings.TrimSpace(marker))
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
