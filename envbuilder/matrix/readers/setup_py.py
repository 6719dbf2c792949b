"""Evaluate the arguments of setup() statically, from literals, variables and the files that setup.py reads."""

import ast
import re
import warnings
from pathlib import Path
from typing import Any

from envbuilder.errors import InputError
from envbuilder.matrix.readers.text import read_text

_MAX_STEPS = 200_000


def read_setup_arguments(file: Path) -> dict[str, Any]:
    """Return the keyword arguments of the setup() call in `file`.

    A value is a string, a list, a dict, a Path for the lines of that file, or None if it is known only at run time.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            # In most Python 2 files, the print statement is the only invalid syntax.
            tree = ast.parse(re.sub(r"(?m)^(\s*)print +[^ (=].*(?<![,(\\])$", r"\1pass", read_text(file)))
        interpreter = _Interpreter(file)
        interpreter.execute(tree.body)
        for node in ast.walk(tree):
            if interpreter.arguments:
                break
            if isinstance(node, ast.FunctionDef) and any(map(_is_setup_call, ast.walk(node))):
                interpreter.execute(node.body)
            elif _is_setup_call(node):
                interpreter.evaluate(node)
    except SyntaxError as error:
        raise InputError(f"{file}:{error.lineno} is invalid: {error.msg}.") from None
    except RecursionError, MemoryError:
        raise InputError(f"{file} is too complex to be read without running it.") from None
    return interpreter.arguments


def _is_setup_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) == "setup"


def _evaluate_condition(test: ast.expr) -> bool:
    """Evaluate `test` for Linux and a recent Python, with no option or environment variable set."""
    match test:
        case ast.UnaryOp(op=ast.Not()):
            return not _evaluate_condition(test.operand)
        case ast.BoolOp():
            return (all if isinstance(test.op, ast.And) else any)(map(_evaluate_condition, test.values))
        case ast.Compare(ops=[operator]) if "version_info" in ast.unparse(test.left):
            return isinstance(operator, ast.Gt | ast.GtE)
    is_negated = isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.NotIn | ast.Is)
    return bool(re.search("__main__|linux|posix|x86_64", ast.unparse(test), re.IGNORECASE)) != is_negated


class _Interpreter:
    def __init__(self, file: Path) -> None:
        self.directory = file.parent
        self.variables: dict[str, Any] = {}
        self.functions: dict[str, ast.FunctionDef] = {}
        self.arguments: dict[str, Any] = {}
        self.step_count = 0

    def execute(self, statements: list[ast.stmt]) -> Any:
        """Interpret `statements` and return the value of the first return statement that is reached."""
        for statement in statements:
            block: list[ast.stmt] = []
            match statement:
                case ast.Return(value=ast.expr()):
                    return self.evaluate(statement.value)
                case ast.FunctionDef():
                    self.functions[statement.name] = statement
                case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
                    self._assign(target, self.evaluate(statement.value))
                case ast.AugAssign(op=ast.Add()):
                    self._assign(
                        statement.target,
                        self._concatenate(self.evaluate(statement.target), self.evaluate(statement.value)),
                    )
                case ast.Expr():
                    self.evaluate(statement.value)
                case ast.If():
                    block = statement.body if _evaluate_condition(statement.test) else statement.orelse
                case ast.Try():
                    block = statement.body
                case ast.With():
                    for item in statement.items:
                        self._assign(item.optional_vars, self.evaluate(item.context_expr))
                    block = statement.body
                case ast.For():
                    self._assign(statement.target, file := self._find_requirements_file(statement.iter))
                    # A loop over a requirements file is assumed to filter out only comments.
                    for call in ast.walk(statement) if file else ():
                        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "append":
                            self.evaluate(call)
            if (result := self.execute(block) if block else None) is not None:
                return result
        return None

    def evaluate(self, node: ast.AST | None) -> Any:
        self._count_steps(1)
        match node:
            case None:
                return None
            case ast.Constant():
                return node.value if isinstance(node.value, str) else None
            case ast.Name():
                return self.variables.get(node.id)
            case ast.Starred() | ast.FormattedValue():
                return self.evaluate(node.value)
            case ast.List() | ast.Tuple() | ast.Set():
                return [self.evaluate(element) for element in node.elts]
            case ast.Dict():
                return self._build_dict([*zip(map(self.evaluate, node.keys), node.values, strict=True)])
            case ast.IfExp():
                return self.evaluate(node.body if _evaluate_condition(node.test) else node.orelse)
            case ast.JoinedStr() if all(isinstance(self.evaluate(part), str) for part in node.values):
                return self._concatenate(*map(self.evaluate, node.values))
            case ast.BinOp(op=ast.Add()) if total := self._concatenate(
                self.evaluate(node.left), self.evaluate(node.right)
            ):
                return total
            case ast.Subscript() if isinstance(table := self.evaluate(node.value), dict):
                return table.get(str(self.evaluate(node.slice)))
            case ast.Call() if (result := self._evaluate_call(node)) is not None:
                return result
        return self._find_requirements_file(node)

    def _evaluate_call(self, call: ast.Call) -> Any:
        keywords = [(keyword.arg, keyword.value) for keyword in call.keywords]
        if _is_setup_call(call):
            self.arguments = self._build_dict(keywords)
            return self.arguments
        match call.func, call.args:
            case ast.Name(id="dict"), []:
                return self._build_dict(keywords)
            case ast.Name(id="list" | "tuple" | "sorted" | "set"), [items]:
                return self.evaluate(items)
            case ast.Name(id=name), _ if name in self.functions:
                # Remove the function during the call, so that recursion terminates.
                function = self.functions.pop(name)
                outer_variables, self.variables = (
                    self.variables,
                    self.variables | {parameter.arg: None for parameter in function.args.args},
                )
                result = (
                    self._find_requirements_file(call)
                    or self.execute(function.body)
                    or self._find_requirements_file(function)
                )
                self.functions[name], self.variables = function, outer_variables
                return result
            case ast.Attribute(value=owner, attr="append" | "extend"), [item]:
                if isinstance(items := self.evaluate(owner), list):
                    self._assign(owner, [*items, self.evaluate(item)])
            case ast.Attribute(value=owner, attr="split" | "splitlines" | "strip"), _:
                return self.evaluate(owner)
        return None

    def _assign(self, target: ast.expr | None, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif isinstance(target, ast.Subscript) and isinstance(table := self.evaluate(target.value), dict):
            table[str(self.evaluate(target.slice))] = value

    def _build_dict(self, pairs: list[tuple[Any, ast.expr]]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for key, node in pairs:
            value = self.evaluate(node)
            if isinstance(key, str):
                table[key] = value
            elif isinstance(value, dict):
                table |= value
        return table

    def _concatenate(self, *parts: Any) -> Any:
        if all(isinstance(part, str) for part in parts):
            self._count_steps(sum(map(len, parts)) // 10)
            return "".join(parts)
        return list(parts) if any(isinstance(part, list | Path) for part in parts) else None

    def _find_requirements_file(self, node: ast.AST) -> Path | None:
        """Return the requirements file that `node` names, as a whole path or as its components."""
        leaves = [leaf for leaf in ast.walk(node) if isinstance(leaf, ast.Constant | ast.Name)]
        path_parts: list[str] = []
        for value in map(self.evaluate, sorted(leaves, key=lambda leaf: (leaf.lineno, leaf.col_offset))):
            if isinstance(value, Path):
                return value
            if isinstance(value, str) and re.fullmatch(r"[\w./-]{1,200}", value):
                path_parts.append(value.lstrip("/"))
                files = (self.directory.joinpath(*path_parts[-count:]) for count in (3, 2, 1))
                if value.endswith((".txt", ".in", ".pip")) and (file := next(filter(Path.is_file, files), None)):
                    return file
        return None

    def _count_steps(self, steps: int) -> None:
        self.step_count += steps
        if self.step_count > _MAX_STEPS:
            raise RecursionError
