"""Read the dependencies and the GPU code of a shared library."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from packaging.version import Version

from envbuilder.analysis.binaries.fatbin import CorruptBinaryError, iterate_fat_binaries
from envbuilder.analysis.binaries.model import FatBinaryGroup, SharedLibrary

_PARSER_ERRORS = (ELFError, ConstructError, struct.error, ValueError, OverflowError, AssertionError, AttributeError)
_VERSION_ENTRY_SIZE = 16
_MAX_SYMBOL_VERSIONS = 2**15  # a symbol's version index has 15 bits


def read_library(file: Path, name: str) -> SharedLibrary | None:
    """Read `file`. Return None if it is not an x86-64 ELF file, for example a linker script."""
    with file.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return None
        try:
            elf: Any = ELFFile(stream)
            return _parse_elf(elf, stream, name) if elf["e_machine"] == "EM_X86_64" else None
        except (*_PARSER_ERRORS, OSError) as error:
            raise CorruptBinaryError(f"it is truncated, or its ELF tables are invalid ({error})") from None


def _parse_elf(elf: Any, stream: BinaryIO, name: str) -> SharedLibrary:
    tags: dict[str, list[Any]] = defaultdict(list)
    glibc_versions = []
    sizes: dict[tuple[tuple[str, ...], bool], list[int]] = defaultdict(list)
    for section in elf.iter_sections():
        if section["sh_type"] == "SHT_DYNAMIC":
            for tag in section.iter_tags():
                tags[tag.entry.d_tag].append(tag)
        elif section["sh_type"] == "SHT_GNU_verneed":
            glibc_versions += [
                name.removeprefix("GLIBC_")
                for name in _iterate_required_versions(section)
                if name.startswith("GLIBC_2")
            ]
        elif _may_contain_kernels(section):
            registered = section.name == ".nv_fatbin"
            start = section["sh_offset"]
            for fat_binary in iterate_fat_binaries(stream, start, start + section["sh_size"], strict=registered):
                sizes[fat_binary.targets, registered].append(fat_binary.largest_image_size)
    return SharedLibrary(
        path=name,
        soname=next((tag.soname for tag in tags["DT_SONAME"]), None),
        needs=tuple(tag.needed for tag in tags["DT_NEEDED"]),
        glibc=max(glibc_versions, key=Version, default=None),
        code=tuple(
            FatBinaryGroup(targets=targets, count=len(image_sizes), size=sum(image_sizes), registered=registered)
            for (targets, registered), image_sizes in sorted(sizes.items())
        ),
    )


def _iterate_required_versions(section: Any) -> Iterator[str]:
    """Yield the required symbol versions. They are a linked list, which can be cyclic in a corrupt file."""
    entry_count = 0
    for needed, versions in section.iter_versions():
        entry_count += 1 + needed["vn_cnt"]
        if entry_count > min(section["sh_size"] // _VERSION_ENTRY_SIZE, _MAX_SYMBOL_VERSIONS):
            raise CorruptBinaryError("its table of symbol versions is cyclic")
        yield from (version.name for version in versions)


def _may_contain_kernels(section: Any) -> bool:
    """Return whether to scan `section`. TensorFlow has fat binaries in plain data; relocatable ones never run."""
    is_data = section["sh_flags"] & (SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_EXECINSTR) == SH_FLAGS.SHF_ALLOC
    skipped_prefixes = ("__nv_relfatbin", ".eh_frame", ".gcc_except")
    return section["sh_type"] == "SHT_PROGBITS" and is_data and not section.name.startswith(skipped_prefixes)
