package catalog

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"
)

// A Print is what a copy remembers of its table. It is of a fixed size, and is
// stored as JSON.
type Print struct {
	OID         uint32 `json:"oid"`
	Shape       uint64 `json:"shape"`    // of the columns, their types and the key
	Versions    uint64 `json:"versions"` // of the columns
	File        uint32 `json:"file"`
	Publication uint64 `json:"publication"`
	Partitions  Set    `json:"partitions,omitzero"`
	Labels      Set    `json:"labels,omitzero"` // of enums
}

// A Set stands for some catalog entries. Since OIDs rise, it can tell entries
// that were added later from a change to its own.
type Set struct {
	Last uint32 `json:"last"` // the highest OID
	Hash uint64 `json:"hash"`
}

// setOf returns the Set of the entries up to an OID.
func setOf(entries map[uint32]string, last uint32) (s Set) {
	for _, oid := range slices.Sorted(maps.Keys(entries)) {
		if oid <= last {
			s = Set{oid, hash(s.Hash, oid, entries[oid])}
		}
	}
	return s
}

func hash(parts ...any) uint64 { return xxh3.HashString(fmt.Sprintf("%#v", parts)) }

func (t *Table) partitions() map[uint32]string {
	files := map[uint32]string{}
	for _, r := range t.Relations[1:] {
		files[r.OID] = fmt.Sprint(r.File)
	}
	return files
}

func (t *Table) labels() map[uint32]string {
	labels := map[uint32]string{}
	for _, typ := range t.Types {
		maps.Copy(labels, typ.Labels)
	}
	return labels
}

// Print returns the table's print.
func (t *Table) Print() Print {
	const all = ^uint32(0)
	root := t.Root()
	p := Print{OID: root.OID, File: root.File, Partitions: setOf(t.partitions(), all), Labels: setOf(t.labels(), all)}
	for _, name := range root.Key {
		p.Shape = hash(p.Shape, name)
	}
	for _, c := range t.Columns {
		p.Shape = hash(p.Shape, c.Number, c.Name, c.Type, c.Modifier, t.resolve(c.Type).Scale)
		p.Versions = hash(p.Versions, c.Version)
	}
	for _, oid := range slices.Sorted(maps.Keys(t.Types)) {
		p.Shape = hash(p.Shape, t.Types[oid].Fields)
	}
	if t.Published != nil {
		p.Publication = hash(t.Published.Version, t.Published.Filter)
	}
	return p
}

// Since says why a copy that was right under an earlier print may no longer be,
// or returns the empty string.
func (t *Table) Since(old Print) string {
	now := t.Print()
	switch {
	case now.OID != old.OID:
		return "the table was dropped and created again"
	case now.Shape != old.Shape:
		return "its columns or its key have changed"
	case now.Publication != old.Publication:
		return "its publication has changed"
	case now.File != old.File && now.Versions != old.Versions:
		// A new file alone is VACUUM FULL, CLUSTER, or TRUNCATE, which is sent.
		return "a column was altered, and its rows were rewritten"
	case now.File != old.File && t.Published != nil && !t.Published.Named:
		// Only a table that a publication names is kept from SET UNLOGGED.
		return "it was truncated or rewritten, and its publication lets it be unlogged for a while"
	case setOf(t.labels(), old.Labels.Last) != old.Labels:
		return "a value of an enum was renamed"
	case setOf(t.partitions(), old.Partitions.Last) != old.Partitions:
		return "a partition was attached, detached, dropped, truncated or rewritten"
	}
	for _, r := range t.Relations[1:] {
		if r.OID > old.Partitions.Last && r.Kind != "p" && !r.Untouched {
			return fmt.Sprintf("the new partition %s has rows, which it may have brought with it", r.Name)
		}
	}
	return ""
}
