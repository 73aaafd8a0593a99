package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tenon-project/tenon/audit"
	"github.com/tenon-project/tenon/client"
)

// On the service's own machine, the caller is known by their uid.
func ExampleDial() {
	ctx := context.Background()
	service, err := client.Dial(ctx, client.DefaultSocket)
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()

	refusals := client.EventsRequest{Filter: audit.Filter{Verdict: audit.Deny}}
	for event, err := range service.Tail(ctx, refusals) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event)
	}
}

// A command's streams are relayed unless the request passes files for them.
func ExampleClient_Run() {
	ctx := context.Background()
	service, err := client.Dial(ctx, client.DefaultSocket)
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()

	session, err := service.Run(ctx, client.RunRequest{
		Command:   client.Command{Args: []string{"go", "test", "./..."}, Env: os.Environ()},
		Workspace: "/srv/checkout",
	})
	if err != nil {
		log.Fatal(err)
	}
	exit, err := session.Wait(func(update client.Update) error {
		_, err := os.Stdout.Write(append(update.Stdout, update.Stderr...))
		return err
	})
	fmt.Println(exit.Status, len(exit.Refusals), err)
}

// From elsewhere, a token says who is calling. The service asks for it again
// before it lapses, so Token should return the current one.
func ExampleRemote_Dial() {
	ctx := context.Background()
	remote := client.Remote{URL: "wss://tenon.example.com:9443"}
	service, err := remote.Dial(ctx, client.Credential{
		Provider: "oidc.corp",
		Token: func(context.Context) (string, error) {
			token, err := os.ReadFile("/run/secrets/tenon-token")
			return strings.TrimSpace(string(token)), err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()
	fmt.Println(service.Identity().Principal)
}

// A change is made whole or not at all, and is in force once the call returns.
func ExampleClient_SetConfig() {
	ctx := context.Background()
	service, err := client.Dial(ctx, client.DefaultSocket)
	if err != nil {
		log.Fatal(err)
	}
	defer service.Close()

	change, err := service.SetConfig(ctx, client.ConfigSetRequest{Values: map[string]string{
		"users.ada.uid":                 "1000",
		"users.ada.permission_profiles": "developer, analyst",
	}})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.Denied {
		log.Fatal("ask an administrator: ", refusal)
	} else if err != nil {
		log.Fatal(err)
	}
	fmt.Println("revision", change.Revision)
}

func ExampleRemote_Origin() {
	fmt.Println(client.Remote{URL: "wss://Tenon.Example.com:9443/"}.Origin())
	fmt.Println(client.Remote{URL: "ws://tenon.example.com"}.Origin())
	// Output:
	// https://tenon.example.com:9443 <nil>
	//  "ws://tenon.example.com" must be a wss URL, or ws on loopback
}
