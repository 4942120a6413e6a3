package source

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// strays names what looks meant for the controller and is ignored, such as a beforeDelete folder, whose backup
// would never run. These are no errors, since a directory may hold anything.
func (d *Directory) strays(disk *Disk) (warnings []string) {
	names := []string{"manifest.jsonnet", "status.jsonnet", "crd.jsonnet", "crd.yaml", "hook"}
	for _, event := range Events() {
		names = append(names, string(event))
	}
	entries, _ := disk.ReadDir(d.Path) // Its own files were read by name, which needs no right to list it.
	for _, entry := range entries {
		name := entry.Name()
		meant := strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(name))
		switch {
		case !slices.Contains(names, meant):
		case meant != name && disk.Stat(filepath.Join(d.Path, meant)) == nil:
			warnings = append(warnings, fmt.Sprintf("%s/%s is ignored; rename it to %s", d.Program.Name, name, meant))
		case slices.Contains(Events(), Event(name)) && !d.Has(Event(name)) && holdsDocuments(disk, filepath.Join(d.Path, name)):
			warnings = append(warnings, fmt.Sprintf("%s/%s runs nothing; a handler's name must end in .jsonnet", d.Program.Name, name))
		}
	}
	return warnings
}

func holdsDocuments(disk *Disk, dir string) bool {
	entries, _ := disk.ReadDir(dir)
	for _, entry := range entries {
		if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			return true
		}
	}
	return false
}
