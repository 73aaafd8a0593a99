// Command sbom prints a CycloneDX bill of materials for a release. It reads the
// programs themselves, so it lists what was linked and nothing that only tests use.
//
//	sbom VERSION PROGRAM...
package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"log"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

type bill struct {
	version    string
	components map[string]cdx.Component // by reference
	graph      []cdx.Dependency
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: sbom VERSION PROGRAM...")
	}
	b := bill{version: os.Args[1], components: map[string]cdx.Component{}}
	var programs []string
	for _, file := range os.Args[2:] {
		ref, err := b.addProgram(file)
		if err != nil {
			log.Fatal("sbom: ", err)
		}
		programs = append(programs, ref)
	}
	components := slices.SortedFunc(maps.Values(b.components), func(a, b cdx.Component) int { return strings.Compare(a.BOMRef, b.BOMRef) })
	graph := append(b.graph, cdx.Dependency{Ref: "tenon", Dependencies: &programs})

	bom := cdx.NewBOM()
	bom.Metadata = &cdx.Metadata{Component: &cdx.Component{
		BOMRef: "tenon", Type: cdx.ComponentTypeApplication, Name: "tenon", Version: b.version,
		Licenses: &cdx.Licenses{{License: &cdx.License{ID: "Apache-2.0"}}},
	}}
	bom.Components, bom.Dependencies = &components, &graph
	if err := cdx.NewBOMEncoder(os.Stdout, cdx.BOMFileFormatJSON).SetPretty(true).EncodeVersion(bom, cdx.SpecVersion1_6); err != nil {
		log.Fatal("sbom: ", err)
	}
}

// addProgram takes a file named PLATFORM/PROGRAM, and returns its reference.
func (b *bill) addProgram(file string) (string, error) {
	info, err := buildinfo.ReadFile(file)
	if err != nil {
		return "", err
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	name := filepath.Base(filepath.Dir(file)) + "/" + filepath.Base(file)
	b.components[name] = cdx.Component{
		BOMRef: name, Type: cdx.ComponentTypeApplication, Name: name, Version: b.version,
		Hashes: &[]cdx.Hash{{Algorithm: cdx.HashAlgoSHA256, Value: fmt.Sprintf("%x", sha256.Sum256(content))}},
	}
	uses := []string{b.addModule("stdlib", strings.TrimPrefix(info.GoVersion, "go"))}
	for _, module := range info.Deps {
		if module.Replace != nil {
			module = module.Replace
		}
		uses = append(uses, b.addModule(module.Path, module.Version))
	}
	b.graph = append(b.graph, cdx.Dependency{Ref: name, Dependencies: &uses})
	return name, nil
}

func (b *bill) addModule(path, version string) string {
	purl := "pkg:golang/" + path + "@" + url.QueryEscape(version)
	b.components[purl] = cdx.Component{BOMRef: purl, PackageURL: purl, Type: cdx.ComponentTypeLibrary, Name: path, Version: version}
	return purl
}
