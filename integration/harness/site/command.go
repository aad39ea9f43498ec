package site

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Command prepares one of the four programs, by its name, or any other, by its absolute path.
func (s *Site) Command(program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = filepath.Join(Programs(s), program)
	}
	cmd := exec.Command(program, args...) //nolint:noctx // Whoever starts it stops it.
	cmd.Env, cmd.Dir = s.Env, s.Dir
	return cmd
}

// Run returns the output of a command that must succeed.
func (s *Site) Run(program string, args ...string) string {
	s.Helper()
	output, err := s.Command(program, args...).Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		s.Fatalf("%s %q: %v\n%s", program, args, err, failure.Stderr)
	}
	s.OK(err)
	return string(output)
}

// Tool returns the path of a program that the test cannot do without.
func (s *Site) Tool(name string) string {
	s.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		s.Fatalf("%v: task test installs it", err)
	}
	return path
}

// CommandsByProgram returns the commands that each program lists in its help.
func (s *Site) CommandsByProgram() map[string][]string {
	s.Helper()
	commands := map[string][]string{}
	for _, program := range []string{"producer", "consumer", "reaper", "duectl"} {
		_, list, _ := strings.Cut(s.Run(program, "--help"), "COMMANDS:\n")
		list, _, _ = strings.Cut(list, "\n\n")
		Equal(s, list != "", true)
		for line := range strings.Lines(list) {
			commands[program] = append(commands[program], strings.Fields(line)[0])
		}
	}
	return commands
}

// OnlyOnPath leaves the site a PATH with the named programs, by their paths, and no others.
func (s *Site) OnlyOnPath(programs map[string]string) {
	s.Helper()
	folder := s.TempDir()
	for _, name := range []string{"sh", "ps", "sleep"} {
		path, err := exec.LookPath(name)
		s.OK(err)
		programs[name] = path
	}
	for name, path := range programs {
		s.OK(os.Symlink(path, filepath.Join(folder, name)))
	}
	s.Env = append(s.Env, "PATH="+folder)
}
