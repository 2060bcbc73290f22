package claims_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/belfry-alerts/belfry/claims"
	"github.com/belfry-alerts/belfry/store/redis"
)

// However many replicas run this, the customer hears it once a day.
func Example() {
	shared, err := redis.Open("redis://127.0.0.1:6379", "billing", redis.Options{})
	if err != nil {
		log.Fatal(err) // a bad URL; a Redis that is down is no error
	}
	once := claims.New(shared, claims.Options{})
	defer once.Close()

	if once.Claim(context.Background(), "low-credit/acme", 24*time.Hour).Won {
		fmt.Println("telling acme that their credit is low")
	}
}

// One replica alone needs no store.
func ExampleNew_memoryAlone() {
	once := claims.New(nil, claims.Options{})
	for _, customer := range []string{"acme", "acme", "globex"} {
		fmt.Println(customer, once.Claim(context.Background(), "low-credit/"+customer, 24*time.Hour).Won)
	}
	// Output:
	// acme true
	// acme false
	// globex true
}
