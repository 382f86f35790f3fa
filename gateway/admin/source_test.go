package admin

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// source is one package of the product, read so as to find which string literals can reach a call or a field.
// It goes by names and not by types, so it may find too much, which a test then reports.
type source struct {
	files *token.FileSet
	calls []callSite
	// flows has what is assigned to "function.variable", ".field" and "constant", and what "function()0" returns.
	flows map[string][]expression
}

type expression struct {
	ast.Expr
	function string // in which it stands
	result   int    // which of a call's results is meant
}

type callSite struct {
	function, callee string
	args             []ast.Expr
}

// literal is a string, or the start or format of one, and where it is written.
type literal struct{ text, at string }

// readSource reads every package beneath the given folders of the module, by its path from the module's root.
func readSource(t *testing.T, folders ...string) map[string]*source {
	t.Helper()
	const root = "../../"
	packages := map[string]*source{}
	for _, folder := range folders {
		err := filepath.WalkDir(root+folder, func(path string, _ fs.DirEntry, err error) error {
			name := strings.TrimPrefix(path, root)
			if slices.Contains([]string{"e2e", "testdata", "examples", "external", "plugintest"}, filepath.Base(name)) {
				return fs.SkipDir
			}
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
				return err
			}
			dir := filepath.Dir(name)
			if packages[dir] == nil {
				packages[dir] = &source{files: token.NewFileSet(), flows: map[string][]expression{}}
			}
			file, err := parser.ParseFile(packages[dir].files, path, nil, parser.SkipObjectResolution)
			if err == nil {
				packages[dir].read(file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return packages
}

func (s *source) read(file *ast.File) {
	for _, declaration := range file.Decls {
		function, scope := "", ""
		if f, ok := declaration.(*ast.FuncDecl); ok {
			function, scope = f.Name.Name, f.Name.Name+"."
			s.readParameters(function, scope, f.Type)
		}
		flow := func(to string, from ast.Expr, result int) {
			s.flows[to] = append(s.flows[to], expression{from, function, result})
		}
		ast.Inspect(declaration, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.ValueSpec:
				for i, value := range n.Values {
					flow(scope+n.Names[i].Name, value, 0)
				}
			case *ast.AssignStmt:
				for i, left := range n.Lhs {
					to, right := scope+nameOf(left), n.Rhs[min(i, len(n.Rhs)-1)]
					if _, isField := left.(*ast.SelectorExpr); isField {
						to = "." + nameOf(left)
					}
					if f, ok := right.(*ast.FuncLit); ok {
						s.readParameters(nameOf(left), scope, f.Type)
					}
					flow(to, right, max(0, i-len(n.Rhs)+1))
				}
			case *ast.RangeStmt:
				flow(scope+nameOf(n.Key), n.X, 0)
			case *ast.KeyValueExpr:
				flow("."+nameOf(n.Key), n.Value, 0)
			case *ast.ReturnStmt:
				for i, result := range n.Results {
					flow(fmt.Sprint(function, "()", i), result, 0)
				}
			case *ast.CallExpr:
				s.calls = append(s.calls, callSite{function, nameOf(n.Fun), n.Args})
				for i, arg := range n.Args {
					flow(fmt.Sprint(nameOf(n.Fun), "(", i), arg, 0)
				}
			}
			return true
		})
	}
}

// readParameters lets the arguments of calls, which are kept under "function(0" and so on, flow to the parameters.
func (s *source) readParameters(function, scope string, signature *ast.FuncType) {
	i := 0
	for _, field := range signature.Params.List {
		for _, name := range field.Names {
			s.flows[scope+name.Name] = append(s.flows[scope+name.Name], expression{Expr: ast.NewIdent(fmt.Sprint(function, "(", i))})
			i++
		}
	}
}

func nameOf(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		return e.Name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

// literals returns the strings, other than empty ones, that the expressions can stand for.
func (s *source) literals(list ...expression) (found []literal) {
	seen := map[string]bool{}
	follow := func(name string) {
		if !seen[name] {
			seen[name], list = true, append(list, s.flows[name]...)
		}
	}
	for ; len(list) > 0; list = list[1:] {
		from := list[0]
		also := func(parts ...ast.Expr) {
			for _, part := range parts {
				list = append(list, expression{part, from.function, 0})
			}
		}
		switch e := from.Expr.(type) {
		case *ast.BasicLit:
			if text, _ := strconv.Unquote(e.Value); text != "" {
				found = append(found, literal{text, strings.TrimPrefix(s.files.Position(e.Pos()).String(), "../../")})
			}
		case *ast.BinaryExpr:
			also(e.X)
		case *ast.Ident:
			if from.function != "" {
				follow(from.function + "." + e.Name)
			}
			follow(e.Name)
		case *ast.SelectorExpr:
			follow("." + e.Sel.Name)
		case *ast.CompositeLit: // a map, whose keys are ranged over
			for _, element := range e.Elts {
				if pair, ok := element.(*ast.KeyValueExpr); ok {
					also(pair.Key)
				}
			}
		case *ast.CallExpr:
			switch callee := nameOf(e.Fun); callee {
			case "Sprintf", "Sprint", "Text":
				also(e.Args[0])
			case "Or":
				also(e.Args...)
			default:
				follow(fmt.Sprint(callee, "()", from.result))
			}
		}
	}
	return found
}
