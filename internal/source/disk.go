package source

import (
	"errors"
	"io/fs"
	"os"
)

// Disk reads files and remembers what it saw, absent files included, so that Changed can tell cheaply whether
// reading again would give something else. It polls, because a ConfigMap volume is updated by swapping a symlink
// that file watchers miss. The zero value is ready for use.
type Disk struct {
	// seen holds nil for a path that does not exist.
	seen map[string]fs.FileInfo
}

// Stat follows symlinks, and returns nil if there is no such file.
func (d *Disk) Stat(path string) fs.FileInfo {
	info, _ := os.Stat(path)
	if d.seen == nil {
		d.seen = map[string]fs.FileInfo{}
	}
	if _, ok := d.seen[path]; !ok {
		d.seen[path] = info
	}
	return info
}

// ReadFile refuses a file that is larger than limit. Its errors leave out the path.
func (d *Disk) ReadFile(path string, limit int64) ([]byte, error) {
	if info := d.Stat(path); info != nil && info.Size() > limit {
		return nil, tooLarge(limit)
	}
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = ReadAll(file, limit)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return data, err
}

// ReadDir lists a directory in name order.
func (d *Disk) ReadDir(path string) ([]fs.DirEntry, error) {
	d.Stat(path)
	return os.ReadDir(path)
}

// Changed reports whether anything that was read or looked for is different now.
func (d *Disk) Changed() bool {
	for path, was := range d.seen {
		now, _ := os.Stat(path)
		if (was == nil) != (now == nil) {
			return true
		}
		if was != nil && (!os.SameFile(was, now) || was.Size() != now.Size() || was.Mode() != now.Mode() || !was.ModTime().Equal(now.ModTime())) {
			return true
		}
	}
	return false
}
