package server_test

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// source is what reflection cannot tell of the types of one package: their comments, and their constants.
type source struct {
	comments map[string]string   // by "Type" and by "Type.Field"
	values   map[string][]string // of the string constants, by type
}

// sources reads each of the project's packages once.
type sources struct {
	t        *testing.T
	packages map[string]source
}

func (all sources) of(t reflect.Type) source {
	folder, ours := strings.CutPrefix(t.PkgPath(), "parley.example/parley/")
	if known, read := all.packages[folder]; read || !ours {
		return known
	}
	s := source{comments: map[string]string{}, values: map[string][]string{}}
	entries, err := os.ReadDir(filepath.Join("../..", folder))
	must(all.t, err)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".go") || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("../..", folder, entry.Name()), nil, parser.ParseComments)
		must(all.t, err)
		for _, declaration := range file.Decls {
			if general, ok := declaration.(*ast.GenDecl); ok {
				s.read(general)
			}
		}
	}
	all.packages[folder] = s
	return s
}

func (s source) read(declaration *ast.GenDecl) {
	for _, spec := range declaration.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			s.comments[spec.Name.Name] = oneLine(cmp.Or(spec.Doc, spec.Comment, declaration.Doc))
			if structure, ok := spec.Type.(*ast.StructType); ok {
				s.readFields(spec.Name.Name, structure)
			}
		case *ast.ValueSpec:
			if kind, typed := spec.Type.(*ast.Ident); typed && declaration.Tok == token.CONST {
				s.readConstants(kind.Name, spec.Values)
			}
		}
	}
}

func (s source) readFields(kind string, structure *ast.StructType) {
	for _, field := range structure.Fields.List {
		for _, name := range field.Names {
			s.comments[kind+"."+name.Name] = oneLine(cmp.Or(field.Doc, field.Comment))
		}
	}
}

func (s source) readConstants(kind string, values []ast.Expr) {
	for _, value := range values {
		if literal, ok := value.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // the parser has checked it
			s.values[kind] = append(s.values[kind], text)
		}
	}
}

func oneLine(comment *ast.CommentGroup) string {
	return strings.Join(strings.Fields(comment.Text()), " ")
}
