// Command slows3 serves a folder as one S3 bucket on loopback, delays every request, and counts them.
//
// It prints its address, then the counts for each line that it reads, and exits when its input ends.
// It shares the cores with the client that is measured, so unlike an emulator it hashes nothing,
// checks no signature and does not join an upload's parts until it exits.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"time"
)

func main() {
	folder := flag.String("folder", "", "the bucket's objects")
	latency := flag.Duration("latency", 20*time.Millisecond, "added to each request")
	versioned := flag.Bool("versioned", false, "answer as a bucket with versions does, though none is kept")
	flag.Parse()
	if err := serve(*folder, *latency, *versioned); err != nil {
		log.Fatal(err)
	}
}

func serve(folder string, latency time.Duration, versioned bool) error {
	objects, err := openBucket(folder)
	if err != nil {
		return err
	}
	handler := &api{bucket: objects, latency: latency, versioned: versioned, counts: map[string]int{}}
	server := httptest.NewServer(handler)
	fmt.Println(server.URL)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if err := json.NewEncoder(os.Stdout).Encode(handler.requests()); err != nil {
			return err
		}
	}
	server.Close()
	return objects.flush()
}
