package testbed

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers the driver
	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver
)

// DatabasePassword is that of every user of a Database.
const DatabasePassword = "p@ss/w0rd?"

// Database is a real server on loopback, with an empty database. The user "owner" may do anything in it,
// and "reader" only what Exec grants.
type Database struct {
	// URI has no user.
	URI   string
	admin *sql.DB
}

// Exec runs statements as the server's administrator.
func (d Database) Exec(t testing.TB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		if _, err := d.admin.ExecContext(t.Context(), statement); err != nil {
			t.Fatal(statement, ": ", err)
		}
	}
}

func startDatabase(t testing.TB, cmd *exec.Cmd, driver, source, uri string) Database {
	t.Helper()
	admin, err := sql.Open(driver, source)
	if err != nil {
		t.Fatal(err)
	}
	serve(t, cmd, func() bool { return admin.PingContext(t.Context()) == nil })
	t.Cleanup(func() { _ = admin.Close() })
	return Database{uri, admin}
}

// PostgreSQL starts the server for the length of the test.
func PostgreSQL(t testing.TB) Database {
	t.Helper()
	folder, port := t.TempDir(), fmt.Sprint(FreePort(t))
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), Tool(t, "databases/bin/"+program), append(args, "-D", folder)...)
		cmd.SysProcAttr = notAsRoot()
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
		return cmd
	}
	mustRun(t, command("initdb", "--no-sync", "--username", "admin", "--encoding", "UTF8", "--auth", "trust"))
	if err := os.WriteFile(filepath.Join(folder, "pg_hba.conf"), []byte("host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := command("postgres", "-h", "127.0.0.1", "-p", port, "-k", "", "-F")
	d := startDatabase(t, server, "pgx", "postgres://admin@127.0.0.1:"+port+"/postgres", "postgresql://127.0.0.1:"+port+"/postgres")
	d.Exec(t, "CREATE USER owner PASSWORD '"+DatabasePassword+"'", "CREATE USER reader PASSWORD '"+DatabasePassword+"'", "GRANT ALL ON SCHEMA public TO owner")
	return d
}

// MySQL starts the server for the length of the test.
func MySQL(t testing.TB) Database {
	t.Helper()
	folder, port := t.TempDir(), fmt.Sprint(FreePort(t))
	command := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), Tool(t, "databases/bin/mysqld"), append([]string{
			"--no-defaults", "--user=root", "--datadir=" + folder, "--skip-log-bin", "--performance-schema=OFF", "--innodb-flush-method=nosync", "--innodb-redo-log-capacity=8M",
		}, args...)...)
	}
	mustRun(t, command("--initialize-insecure"))
	d := startDatabase(t, command("--bind-address=127.0.0.1", "--port="+port, "--socket=mysql.sock", "--mysqlx=OFF"), "mysql", "root@tcp(127.0.0.1:"+port+")/", "mysql://127.0.0.1:"+port+"/lake")
	// Iceberg's primary key is too long for a character set of four bytes.
	d.Exec(t, "CREATE DATABASE lake CHARACTER SET utf8mb3", "CREATE USER owner IDENTIFIED BY '"+DatabasePassword+"'", "CREATE USER reader IDENTIFIED BY '"+DatabasePassword+"'", "GRANT ALL ON lake.* TO owner")
	return d
}
