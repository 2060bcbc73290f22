package process

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAsProcessOneReapsOrphansAndKeepsExitCodes(t *testing.T) {
	t.Parallel()
	container, report := play(t, "init", &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	})
	assert.Equal(t, "parent 1, wrong codes 0, zombies 0\n", report)
	require.NoError(t, container.Process.Signal(syscall.SIGTERM))
	assert.EqualError(t, container.Wait(), "exit status 42")
}
