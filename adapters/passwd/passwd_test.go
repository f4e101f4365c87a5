package passwd

import (
	"errors"
	"os"
	"reflect"
	"testing"

	"parley.example/parley/internal/testenv"
)

// useDirectory puts stand-ins for getent and id on the PATH, which know one user
// who is not in /etc/passwd.
func useDirectory(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	for name, script := range map[string]string{
		"getent": `case $1:$3 in
			passwd:ldap.user | passwd:70001) echo 'ldap.user:*:70001:70000:Lab: Physics:/home/ldap.user:/bin/bash' ;;
			passwd:no.number) echo 'no.number:*::70000::/:/bin/bash' ;;
			group:students) echo 'students:*:70002:' ;;
			group:staff) echo 'staff:*:50:' ;;
			*) exit 2 ;;
		esac`,
		"id": "echo 70000 70002",
	} {
		if err := os.Chmod(testenv.Write(t, dir, name, "#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
}

func TestAUserFromADirectoryIsFound(t *testing.T) {
	useDirectory(t)
	got, err := Lookup("ldap.user")
	want := User{Name: "ldap.user", Home: "/home/ldap.user", UID: 70001, GID: 70000, GroupIDs: []uint32{70000, 70002}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for group, want := range map[string]bool{"students": true, "staff": false, "none": false} {
		if member, err := got.InGroup(group); err != nil || member != want {
			t.Errorf("in %s: got %v, %v", group, member, err)
		}
	}
}

func TestWhatIsNoUserIsRefused(t *testing.T) {
	useDirectory(t)
	for _, name := range []string{"stranger", "70001"} {
		if _, err := Lookup(name); !errors.Is(err, ErrUnknown) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if got, err := Lookup("no.number"); err == nil {
		t.Errorf("an entry with no number became %+v", got)
	}
}
