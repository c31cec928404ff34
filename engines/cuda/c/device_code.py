"""Compiles the device code of a whole program, whose host code NVRTC cannot take.

Host functions are blanked, with every line left in its place. So is any other declaration that has
no device code and fails to compile, such as a `std::vector`. A header that is not found is empty.
"""

import linecache
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelscope.engines.compiled.declarations import (
    DIRECTIVE,
    Declaration,
    blank,
    declarations,
    definition_of,
    without_comments,
)
from kernelscope.engines.core.errors import CompileError
from kernelscope.engines.cuda.c import nvrtc, standard_library
from kernelscope.engines.cuda.c.nvrtc import Diagnostic
from kernelscope.engines.cuda.numba_cuda_compat import Built

_DEVICE_WORDS = {
    "__global__",
    "__device__",
    "__constant__",
    "__shared__",
    "__managed__",
    "__attribute__",
}
_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)([<"])([^">\n]+)[">]', re.MULTILINE)
_FOR_THE_HOST = re.compile(r"thrust/|nvtx3/|cuda[A-Z]|.*_interop")
"""NVIDIA's headers that are for host code, and fail in NVRTC."""


def _words(code: str) -> set[str]:
    return set(re.findall(r"[A-Za-z_]\w*", code))


class DeviceCode:
    """A file and the user's own headers that it includes."""

    def __init__(
        self, path: str, text: str, defines: Mapping[str, object], typedefs: Mapping[str, str]
    ) -> None:
        self.path, self._defines, self._typedefs = path, defines, typedefs
        self.texts: dict[str, str] = {}
        """As the user wrote them, by path."""
        self._files: dict[str, str] = {}
        self._empty = dict.fromkeys(standard_library.EMPTY_HEADERS, "\n")
        self._missing: list[str] = []
        self._left_out: list[tuple[set[str], str]] = []
        """The names in each blanked declaration, and what to say if device code needed one."""
        self._add(path, text)
        self._device_words = self._find_device_words()
        for each in self._files:
            self._blank_host_functions(each)

    def _add(self, path: str, text: str) -> None:
        self.texts[path] = text
        linecache.cache[path] = len(text), None, text.splitlines(True), path
        for name in self._defines:
            text = definition_of(name).sub("", text)
        self._files[path] = _INCLUDE.sub(lambda found: self._include(path, found), text)

    def _include(self, path: str, line: re.Match[str]) -> str:
        """Take in the header, and return the line with a name that is the same from any folder."""
        directive, quote, name = line.groups()
        for candidate in (Path(each).parent / name for each in (path, self.path)):
            if candidate.is_file():
                if (header := candidate.resolve().as_posix()) not in self.texts:
                    self._add(header, candidate.read_text("utf-8-sig", "replace"))
                return f'{directive}"{header}"'
        is_nvidias = any((each / name).is_file() for each in nvrtc.include_folders())
        if name not in self._empty and (not is_nvidias or _FOR_THE_HOST.match(name)):
            self._empty[name] = "\n"
            self._missing += [name] if quote == '"' or name.startswith("cu") else []
        return line[0]

    def _find_device_words(self) -> set[str]:
        """The keywords of device code, and the macros that stand for one."""
        code = without_comments("\n".join(self._files.values()))
        macros = [
            each[0].split("define", 1)[1]
            for each in DIRECTIVE.finditer(code)
            if each[1] == "define"
        ]
        words = set(_DEVICE_WORDS)
        while found := {re.findall(r"\w+", e)[0] for e in macros if words & _words(e)} - words:
            words |= found
        return words

    def _is_host(self, path: str, declaration: Declaration) -> bool:
        """A host function's body may hold device code, as a lambda for Thrust."""
        whole = self._files[path][declaration.start : declaration.end]
        code = declaration.head if declaration.is_function else without_comments(whole)
        return not self._device_words & _words(code)

    def _blank(self, path: str, declaration: Declaration) -> None:
        """Its directives stay, since an `#if` may close outside it."""
        text, (start, end) = self._files[path], declaration[:2]
        kept = list(blank(text[start:end]))
        for found in DIRECTIVE.finditer(without_comments(text[start:end])):
            if found[1] != "pragma":
                directive = re.sub(
                    r"/\*(?!.*\*/).*",
                    lambda m: blank(m[0]),
                    text[start:][found.start() : found.end()],
                )
                kept[found.start() : found.end()] = directive
        self._files[path] = text[:start] + "".join(kept) + text[end:]

    def _blank_host_functions(self, path: str) -> None:
        for each in declarations(self._files[path]):
            is_plain = each.is_function and not each.is_member and "constexpr" not in each.head
            if is_plain and self._is_host(path, each):
                self._blank(path, each)
                for name in re.findall(r"(\w+)\s*\(", each.head)[:1]:
                    self._left_out.append(
                        ({name}, f"{name} is a host function: mark it __device__")
                    )

    def _blank_failed_host_code(self, errors: Sequence[Diagnostic]) -> bool:
        """Returns whether there was any."""
        before = dict(self._files)
        for path, text in before.items():
            own = [each for each in errors if each.file == path]
            listed = declarations(text) if own else ()
            spans = [(each, each.lines_in(text)) for each in listed]
            for error in own:
                around = [each for each, lines in spans if error.line in lines]
                # Members come before their class. Without its data, a class would be another one.
                members = [each for each in around if each.is_member and each.is_function]
                for each in members or [each for each in around if not each.is_member]:
                    if self._is_host(path, each):
                        self._left_out.append((_words(each.head) - _words(error.text), str(error)))
                        self._blank(path, each)
        return self._files != before

    def _explained(self, output: nvrtc.Output) -> CompileError:
        if not output.errors:
            lines = (line for line in output.log.splitlines() if "error" in line)
            cause = " ".join(next(lines, "it does not compile").split())
            return CompileError(f"{Path(self.path).name}: {cause}", output.log)
        # An unknown type in a signature gives other errors first.
        on_first_line = (each for each in output.errors if each[:2] == output.errors[0][:2])
        error = min(on_first_line, key=lambda each: "undefined" not in each.text)
        named = set(re.findall(r'"(\w+)"', error.text))
        notes = [note for names, note in self._left_out if names & named][:1]
        if self._missing and not notes and "undefined" in error.text:
            notes = [f"not found: {', '.join(self._missing)}"]
        place = (
            str(error)
            if error.file in self._files or Path(error.file).exists()
            else f"{Path(self.path).name}: {error.text}"
        )
        return CompileError(place + "".join(f" ({each})" for each in notes), output.log)

    def compile(
        self, kernels: Sequence[str], options: Sequence[str], appendix: str = ""
    ) -> tuple[Built, dict[str, str]]:
        """The code, and the symbol of each of `kernels`. Raises CompileError."""
        while True:
            lines = [
                *(f"#define {name} {value}" for name, value in self._defines.items()),
                *(f"typedef {type} {name};" for name, type in self._typedefs.items()),
                *standard_library.prelude("\n".join(self._files.values())),
            ]
            source = "\n".join([*lines, "#line 1", self._files[self.path], appendix])
            headers = self._empty | {p: text for p, text in self._files.items() if p != self.path}
            output = nvrtc.compile_source(self.path, source, headers, kernels, options)
            if output.built:
                return output.built, output.symbols
            if not self._blank_failed_host_code(output.errors):
                raise self._explained(output)
