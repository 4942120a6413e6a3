package operator

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// firstWord matches a plain command name. Anything fancier, such as an assignment or a definition, is left to bash.
var firstWord = regexp.MustCompile(`^([\w./:+@-]+)(?:$|\s+[^\s(])`)

// BashCommand returns the command that runs bash text with a hook's arguments, after checking that it can run.
func BashCommand(ctx context.Context, function string) ([]string, error) {
	function = strings.Trim(function, "; \t\r\n")
	if function == "" {
		return nil, errors.New("FUNCTION is empty: give the name of an exported bash function, or a command")
	}
	bash, err := exec.LookPath("bash")
	if err != nil {
		return nil, fmt.Errorf("the operator runs FUNCTION with bash, so install it: %w", err)
	}
	// The arguments stay positional parameters, and so never become shell text.
	script := function + ` "$@"`
	if output, err := exec.CommandContext(ctx, bash, "-n", "-c", script).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("FUNCTION must be bash text that can take arguments: %s", strings.TrimSpace(string(output)))
	}
	if match := firstWord.FindStringSubmatch(function); match != nil {
		if exec.CommandContext(ctx, bash, "-c", `type -t -- "$1"`, "bash", match[1]).Run() != nil {
			return nil, fmt.Errorf("%q is neither an exported function nor an executable command; for a function, run: export -f %s", match[1], match[1])
		}
	}
	return []string{bash, "-c", script, "bash-operator"}, nil
}
