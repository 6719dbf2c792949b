"""Redaction of strings that look randomly generated.

Entropy cannot separate a 20-character token from a kernel name: both have few repeated characters. The score here
measures how unlike words and numbers each pair of adjacent characters is.
"""

import re
import string
from functools import lru_cache
from itertools import pairwise, product

from envbuilder.errors import SECRET_PLACEHOLDER

_MIN_LENGTH = 16
_MIN_SCORE = 10
_MIN_HEX_LENGTH = 20
_CONTEXT_LENGTH = 200
# Each group is a letter and those that commonly follow it. They cover 96% of the pairs in Python's standard library.
_COMMON_PAIRS = (
    "a:bcdefgiklmnprstuvwxy b:aceijlorsuy c:acehiklorstuy d:abdegilorstu e:abcdefgilmnopqrstvwxy f:aefilorstu "
    "g:aeghilnorsu h:aeiortu i:abcdefglmnoprstvxz j:eo k:aeils l:adefilostuvy m:abeilmopsu n:acdefgiklnopstuv "
    "o:abcdfgiklmnoprstuvw p:adehiloprstuy q:u r:acdefgiklmnoprstuvy s:acehiklmopstuwy t:acdefhilmoprstuwy "
    "u:abcdefgilmnprst v:aeio w:aehinors x:aceipt y:enpst z:e"
)
_CANDIDATE = re.compile(rf"[A-Za-z0-9+/_-]{{{_MIN_LENGTH},}}+={{0,2}}")
_SEGMENT = re.compile(r"[A-Za-z0-9]+")
_DIRECTORIES = re.compile(r"/?(?:(?:[a-z][a-z\d_-]{2,}+|v\d)/)++")
_HEX = re.compile(r"(?:0x)?(?:[0-9a-f]+|[0-9A-F]+)")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_SYMBOL = re.compile(r"(?:^|stub_)_Z[A-Z\d]|^__nv|^_?_cudaRegister|^N\d{1,2}[a-z]|^(?:GPU|MIG)-[0-9a-f]{8}-")
_PATH_PREFIX = re.compile(r"(?:file://|-[IL]|~|\.{1,2}|[A-Za-z]:)?[/\\](?:\.?[a-z_][a-z\d_.-]+[/\\]|.*\\)")
_FILE_SUFFIX = re.compile(r"[\w/+.-]*\.[a-z][a-z\d]{0,10}\b(?![/-])")
_HASH_LABEL = re.compile(
    r"(?:(?<![a-z])(?:sha\d*|md5|blake2b?|hash(?:es)?|digest|checksum|commits?|git|rev|revision|head|etag|checkout"
    r"|container|image|fingerprint|got|expected|build|version|blobs?|resolve|tree|u?u?id)(?![a-z])|sum\b).{0,40}$"
    r"|(?:@|\+g?|\.g)$",
    re.I,
)


def _score_pair(first: str, second: str, common_pairs: set[str]) -> float:
    if first.isdigit() or second.isdigit():
        return 0 if first.isdigit() and second.isdigit() else 1.25
    if first.islower() and second.isupper():
        return 1.25
    return -0.75 if (first + second).lower() in common_pairs else 2.5


def _build_pair_scores() -> dict[tuple[str, str], float]:
    common_pairs = {group[0] + second for group in _COMMON_PAIRS.split() for second in group[2:]}
    pairs = product(string.ascii_letters + string.digits, repeat=2)
    return {(first, second): _score_pair(first, second, common_pairs) for first, second in pairs}


_PAIR_SCORES = _build_pair_scores()


def redact_random_tokens(text: str) -> str:
    """Replace random-looking strings with `[secret]`, except symbols, paths, GPU UUIDs and labelled hashes."""
    return _CANDIDATE.sub(_redact_candidate, text)


def _redact_candidate(match: re.Match[str]) -> str:
    spans = _find_random_spans(match[0])
    if not spans:
        return match[0]
    text, offset = match.string, match.start()
    parts = []
    position = 0
    for start, end in spans:
        token = match[0][start:end]
        before = text[max(0, offset + start - _CONTEXT_LENGTH) : offset + start].rpartition("\n")[2]
        after = text[offset + end : offset + end + _CONTEXT_LENGTH]
        if not _is_in_path(before, after) and not _is_labelled_hash(before, token, after):
            parts += [match[0][position:start], SECRET_PLACEHOLDER]
            position = end
    return "".join([*parts, match[0][position:]])


@lru_cache(maxsize=2**14)
def _find_random_spans(candidate: str) -> tuple[tuple[int, int], ...]:
    """Return the spans of `candidate`, a run of base64 characters, that look random."""
    if _SYMBOL.search(candidate):
        return ()
    if uuids := tuple(match.span() for match in _UUID.finditer(candidate)):
        return uuids
    start = directories.end() if (directories := _DIRECTORIES.match(candidate)) else 0
    if len(candidate) - start >= _MIN_LENGTH and _is_base64(candidate[start:]):
        return ((start, len(candidate)),)
    return tuple(
        match.span() for match in _SEGMENT.finditer(candidate) if len(match[0]) >= _MIN_LENGTH and _is_random(match[0])
    )


def _compute_score(segment: str) -> float:
    return sum(map(_PAIR_SCORES.__getitem__, pairwise(segment)))


def _is_random(segment: str) -> bool:
    if _HEX.fullmatch(segment):
        return len(segment) >= _MIN_HEX_LENGTH and not segment.isdigit()
    # Tile sizes, as in 128x128x32, and types, as in f16f32.
    segment = re.sub(r"\d+(?:x\d+){2,}|(?:b?f(?:16|32|64)){2,}", "0", segment)
    return _compute_score(segment) >= max(_MIN_SCORE, len(segment) / 4)


def _is_base64(candidate: str) -> bool:
    """Return whether `candidate` is one random token, whose separators are characters of its alphabet."""
    if sum(map(str.isupper, candidate)) < len(candidate) / 8 or sum(map(str.islower, candidate)) < len(candidate) / 8:
        return False
    segments = _SEGMENT.findall(candidate)
    # Words between separators are positive evidence of a name or a path.
    words = sum(len(segment) for segment in segments if re.fullmatch(r"[a-z]{4,}", segment))
    score = sum(map(_compute_score, segments)) - words
    return len(segments) <= 2 + len(candidate) / 8 and score >= max(_MIN_SCORE, len(candidate) / 2)


def _is_in_path(before: str, after: str) -> bool:
    word = re.split(r"""[\s"'(=,]""", before)[-1]
    if "://" in word and not word.startswith("file://"):
        return bool(_FILE_SUFFIX.match(after))
    return bool(_PATH_PREFIX.match(word) or _FILE_SUFFIX.match(after))


def _is_labelled_hash(before: str, token: str, after: str) -> bool:
    if re.search(r"sha\d{3}[=:-]$", before):
        return True
    # sha256sum prints the hash, two spaces and the file name.
    is_hash = _HEX.fullmatch(token) or _UUID.fullmatch(token)
    return bool(is_hash and (_HASH_LABEL.search(before[-60:]) or re.match(r" [ *]\S", after)))
