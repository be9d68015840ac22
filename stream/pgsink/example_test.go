package pgsink_test

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir/serde"
	"github.com/weir/weir/stream"
	"github.com/weir/weir/stream/pgsink"
)

// An Account is a row of the examples' table.
type Account struct{ Cents, Payments int64 }

// bank is the topology of the examples, and of the test that kills it.
func bank(name string) (*stream.Builder, stream.Stream[string, int64], stream.Table[string, Account]) {
	b := stream.NewBuilder(name)
	payments := b.Stream(name+"-payments", serde.String(), serde.Int64())
	return b, payments, payments.GroupByKey().Aggregate("accounts", func(a Account, cents int64) (Account, bool) {
		return Account{a.Cents + cents, a.Payments + 1}, cents%7 != 0 // some close the account
	})
}

func keepAccounts(pool *pgxpool.Pool, accounts stream.Table[string, Account]) {
	// CREATE TABLE accounts (id text PRIMARY KEY, cents bigint, payments bigint)
	accounts.Sink("sql", pgsink.NewTable[string, Account](pool, "accounts", pgsink.Schema("public")).
		Key("id", func(id string) string { return id }).
		Column("cents", func(a Account) int64 { return a.Cents }).
		Column("payments", func(a Account) int64 { return a.Payments }))
}

func addToTotal(ctx context.Context, tx pgx.Tx, payments []stream.Pair[string, stream.Change[int64]]) error {
	var cents int64
	for _, p := range payments {
		cents += p.Value.Value
	}
	_, err := tx.Exec(ctx, "UPDATE total SET cents = cents + $1", cents)
	return err
}

func ExampleTable() {
	pool := must(pgxpool.New(context.Background(), "postgres://localhost/bank"))
	defer pool.Close()
	_, _, accounts := bank("bank")
	keepAccounts(pool, accounts)
}

func ExampleFunc() {
	pool := must(pgxpool.New(context.Background(), "postgres://localhost/bank"))
	defer pool.Close()
	_, payments, _ := bank("bank")
	payments.Sink("total", pgsink.Func(pool, "total", addToTotal))
}
