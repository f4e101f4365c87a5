// This program uses a client that was generated from the OpenAPI file. It uploads an
// input, books a program, waits for it, and prints its output.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	parley := must(NewClientWithResponses(os.Args[1], WithRequestEditorFn(func(_ context.Context, r *http.Request) error {
		r.Header.Set("Authorization", "Bearer "+os.Args[2])
		r.Header.Set("Accept", "application/json")
		return nil
	})))

	const input = "hello\n"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(input)))
	must(parley.PutUploadsSha256WithBodyWithResponse(ctx, sum, nil, "application/octet-stream", strings.NewReader(input)))

	options := &PostAgreementsParams{
		Cores:  new(int64(1)),
		For:    new("1m"),
		By:     new(time.Now().Add(time.Hour)),
		Effort: new(PostAgreementsParamsEffortFast),
	}
	booked := must(parley.PostAgreementsWithResponse(ctx, options, ImporterRequest{Tasks: &[]ImporterTask{{
		Name:    new("shout"),
		Command: &[]string{"sh", "-c", "tr a-z A-Z <in.txt >out.txt"},
		Inputs:  &[]ImporterInputFile{{Path: new("in.txt"), Sha256: &sum}},
		Outputs: &[]ImporterOutputFile{{Path: new("out.txt")}},
	}}}))
	if booked.JSON201 == nil {
		log.Fatalf("%s", booked.Body)
	}
	status := booked.JSON201
	for status.Outcome == nil {
		time.Sleep(50 * time.Millisecond)
		status = must(parley.GetAgreementsIdWithResponse(ctx, *status.Id)).JSON200
	}
	if *status.Outcome != AgreementOutcomeDone {
		log.Fatal(*status.Problem)
	}

	file := (*must(parley.GetAgreementsIdFilesWithResponse(ctx, *status.Id, nil)).JSON200.Items)[0]
	fmt.Printf("%s", must(parley.GetAgreementsIdTasksTaskFilesPathWithResponse(ctx, *status.Id, *file.Task, *file.Path)).Body)
}
