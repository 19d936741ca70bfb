package command

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"coldstart/lab/internal/proc"
)

type connection struct {
	Host, User, HostKey, PrivateKey string
	Port, PerDialTimeout            int
	DialErrorLimit                  *int
	Proxy                           *connection
}

// dialError is a failure before any script ran.
type dialError struct{ error }

func runRemote(ctx context.Context, j job) error {
	dialing, stop := context.WithTimeout(ctx, cmp.Or(j.dialTimeout, math.MaxInt64))
	defer stop()
	client, hangUp, err := j.Connection.dial(dialing)
	if err != nil {
		return dialError{err}
	}
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	session, err := client.NewSession()
	if err != nil {
		return dialError{err}
	}
	session.Stdin, session.Stdout, session.Stderr = j.stdin, j.stdout, j.stderr
	return session.Run(j.script)
}

func (c *connection) config() (*ssh.ClientConfig, error) {
	config := &ssh.ClientConfig{
		User:            cmp.Or(c.User, "root"),
		Timeout:         time.Duration(cmp.Or(c.PerDialTimeout, 15)) * time.Second,
		HostKeyCallback: ssh.InsecureIgnoreHostKey(), //nolint:gosec // what the real plugin does without hostKey
	}
	if c.HostKey != "" {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(c.HostKey))
		if err != nil {
			return nil, fmt.Errorf("failed to parse host key: %w", err)
		}
		config.HostKeyCallback, config.HostKeyAlgorithms = ssh.FixedHostKey(key), []string{key.Type()}
	}
	if c.PrivateKey != "" {
		signer, err := ssh.ParsePrivateKey([]byte(c.PrivateKey))
		if err != nil {
			return nil, err
		}
		config.Auth = append(config.Auth, ssh.PublicKeys(signer))
	}
	// The real plugin dials the agent for every connection, and fails if it cannot, whatever key it has.
	if socket := os.Getenv("SSH_AUTH_SOCK"); socket != "" {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return nil, err
		}
		config.Auth = append(config.Auth, ssh.PublicKeysCallback(agent.NewClient(conn).Signers))
	}
	return config, nil
}

func (c *connection) dial(ctx context.Context) (client *ssh.Client, hangUp func(), err error) {
	config, err := c.config()
	if err != nil {
		return nil, nil, err
	}
	address := net.JoinHostPort(c.Host, strconv.Itoa(cmp.Or(c.Port, 22)))
	if c.Proxy == nil {
		err = c.retry(ctx, func() error {
			client, err = ssh.Dial("tcp", address, config)
			return err
		})
		return client, func() { _ = client.Close() }, err
	}
	proxy, hangUp, err := c.Proxy.dial(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("proxy: %w", err)
	}
	var tunnel net.Conn
	err = c.retry(ctx, func() error {
		tunnel, err = proxy.Dial("tcp", address)
		return err
	})
	if err == nil {
		// The real plugin repeats the handshake on the one tunnel, which cannot
		// succeed, so a single attempt has the same outcome.
		conn, channels, requests, failed := ssh.NewClientConn(tunnel, address, config)
		if err = failed; err == nil {
			return ssh.NewClient(conn, channels, requests), hangUp, nil
		}
	}
	hangUp()
	return nil, nil, err
}

// retry repeats any failure, a refused key included. A limit of -1 never ends.
func (c *connection) retry(ctx context.Context, try func() error) error {
	limit, pause := *cmp.Or(c.DialErrorLimit, new(10)), 100*time.Millisecond
	for attempt := 1; ; attempt++ {
		err := try()
		if err == nil {
			return nil
		}
		if limit >= 0 && attempt > limit {
			return fmt.Errorf("after %d failed attempts: %w", attempt-1, err) // the real plugin counts from 0
		}
		if !proc.Sleep(ctx, pause) {
			return ctx.Err()
		}
		pause = min(pause*3/2, 5*time.Second)
	}
}
