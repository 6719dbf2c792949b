"""Analysis and instrumentation of shell scripts, to find where a failure is ignored or handled."""

import re
from collections.abc import Iterator
from functools import cache

lazy import tree_sitter
lazy import tree_sitter_bash

from envbuilder.util.files import WORKLOADS_DIRECTORY

# The script is evaluated from the first line, so that bash reports its own line numbers.
_STRICT_RUNNER = '. "$2"; eval "set --; $1"; __envbuilder_finish; exit 0'
_BLOCKS = {"program", "compound_statement", "subshell", "do_group", "if_statement", "elif_clause", "else_clause"}
_BLOCKS |= {"case_item"}
_CONDITION = re.compile(rb"(\[|\(\(|(test|command -v|which|type|hash)\s)")
_JUMP = re.compile(rb"(\{.*[;\n]\s*)?(exit|return|break|continue)([\s;]|$)", re.DOTALL)
_PRINT_COMMAND = re.compile(r"\b(echo|printf) [^\n;|&]*")
_KILL_COMMAND = re.compile(rb"(?<![\w-])p?kill(all)?\s")
# A command that discards its errors, or inline code that chooses its status, is expected to fail at times.
_PROBE = re.compile(rb"[2&]> */dev/null|> */dev/null +2>&1| -c .*\bexit\(")
_FAILURE_EXIT = re.compile(rb"\bexit [1-9]")
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}


def make_strict_command(name: str, script: str) -> list[str]:
    """Return the argv that runs `script` so that any failed line, pipe or background job fails it."""
    return ["bash", "-c", _STRICT_RUNNER, name, _instrument(script), str(WORKLOADS_DIRECTORY / "agent/strict.bash")]


def may_handle_failure(script: str, program: str) -> bool:
    """Return whether `script` may test the status of its commands that mention `program`, or of any if none does."""
    # A status that is only printed is not tested.
    if re.search(r"\$\?|PIPESTATUS", _PRINT_COMMAND.sub("", script)):
        return True
    commands = [node for node in _iterate_nodes(_parse(script.encode())) if node.type == "command"]
    candidates = [node for node in commands if program.encode() in (node.text or b"")] or commands
    return not candidates or any(_is_handled(node, commands, depth=0) for node in candidates)


def stops_background_jobs(script: str) -> bool:
    """Return whether `script` starts a job in the background and has a command that can signal it."""
    nodes = list(_iterate_nodes(_parse(script.encode())))
    can_signal = any(node.type == "command" and _KILL_COMMAND.search(node.text or b"") for node in nodes)
    return can_signal and any(node.type == "&" for node in nodes)


def _is_handled(node: tree_sitter.Node, commands: list[tree_sitter.Node], depth: int) -> bool:
    while parent := node.parent:
        following = [sibling for sibling in parent.children if sibling.start_byte >= node.end_byte]
        types = [sibling.type for sibling in following]
        # `a || exit 1` passes a failure on, and does not handle it.
        has_fallback = "||" in types and not _FAILURE_EXIT.search(following[-1].text or b"")
        if has_fallback or "then" in types or parent.type == "negated_command" or _has_or_after_heredoc(parent):
            return True
        if "&&" in types and _JUMP.match(following[-1].text or b""):
            return True
        is_probe = _PROBE.search(node.text or b"") and ("&&" in types or parent.type == "command_substitution")
        if is_probe and node.type in ("command", "redirected_statement"):
            return True
        if types[:1] == ["&"] and depth == 0:
            return any(_is_handled(call, commands, 1) for call in commands if call.children[0].text == b"wait")
        if parent.type == "while_statement" and node.type != "do_group":
            return True
        if parent.type == "function_definition":
            name = parent.child_by_field_name("name")
            calls = [call for call in commands if name and call.children[0].text == name.text]
            return depth > 3 or any(_is_handled(call, commands, depth + 1) for call in calls)
        node = parent
    return False


def _has_or_after_heredoc(node: tree_sitter.Node) -> bool:
    """Return whether `||` follows `<<END` on its line. The parser nests it inside the redirection."""
    return any(
        part.type == "||" for child in node.children if child.type == "heredoc_redirect" for part in child.children
    )


@cache
def _instrument(script: str) -> str:
    """Insert checks for the failures that bash's ERR trap misses, without changing any line number.

    These are an && list that stops early, a negation and a background job.
    """
    if not {"&", "!"} & set(script):
        return script
    source = script.encode()
    insertions = []
    for node in _iterate_nodes(_parse(source), skipped_types=_SUBSTITUTIONS):
        parent = node.parent
        if (
            node.text == b"&"
            and not node.children
            and parent
            and parent.type in {*_BLOCKS, "ERROR", "heredoc_redirect"}
        ):
            insertions.append((node.end_byte, b" __envbuilder_add_job;"))
        elif node.is_named and parent and parent.type in _BLOCKS and _can_fail_silently(node):
            token = _find_next_token(node)
            if token and token.type != "&":
                is_terminated = set(source[node.end_byte : token.start_byte]) & set(b";\n")
                call = f"{'' if is_terminated else '; '}__envbuilder_return $? {node.start_point.row + 1}; "
                insertions.append((token.start_byte, call.encode()))
    for offset, text in sorted(insertions, reverse=True):
        source = source[:offset] + text + source[offset:]
    return source.decode()


def _can_fail_silently(statement: tree_sitter.Node) -> bool:
    if statement.type == "negated_command" or (statement.type == "&&" and not _is_guard(statement)):
        return True
    is_transparent = statement.type in ("list", "pipeline", "redirected_statement", "heredoc_redirect")
    return is_transparent and any(map(_can_fail_silently, statement.children))


def _is_guard(operator: tree_sitter.Node) -> bool:
    """Return whether an && only selects a branch, as in `[ -f x ] && cp x y` or `download && break`."""
    left, right = operator.prev_named_sibling, operator.next_named_sibling
    while left and left.type in ("list", "redirected_statement"):
        left = left.named_children[-1 if left.type == "list" else 0]
    return bool((left and _CONDITION.match(left.text or b"")) or (right and _JUMP.match(right.text or b"")))


def _find_next_token(node: tree_sitter.Node | None) -> tree_sitter.Node | None:
    """Return the first node after `node` that is neither a comment nor a semicolon."""
    while node and not node.next_sibling:
        node = node.parent
    token = node and node.next_sibling
    return _find_next_token(token) if token and token.type in ("comment", ";") else token


def _parse(source: bytes) -> tree_sitter.Node:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language())).parse(source).root_node


def _iterate_nodes(root: tree_sitter.Node, skipped_types: set[str] | None = None) -> Iterator[tree_sitter.Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if node.type not in (skipped_types or ()):
            pending += node.children
