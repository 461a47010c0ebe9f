"""TMX: units with any number of languages."""

from collections.abc import Iterator
from functools import cache

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath
from onmt_modular.text.languages import base_language
from onmt_modular.text.lines import Pair
from onmt_modular.text.memories import Languages
from onmt_modular.text.memories.markup import elements, segment_text
from onmt_modular.text.memories.sides import fitting

_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def pairs(path: StrPath, languages: Languages, encoding: str) -> Iterator[Pair]:
    """XML names its own encoding."""
    source, target = languages
    stated, seen, found = None, set[str](), False
    choose = cache(lambda wanted, present: fitting(wanted, present, path))
    for element in elements(path, "header", "tu"):
        if element.tag.endswith("header"):
            stated = element.get("srclang") if element.get("srclang") != "*all*" else None
            continue
        variants = element.iterfind("{*}tuv")
        segments = {
            each.get(_LANG) or each.get("lang", ""): each.find("{*}seg") for each in variants
        }
        seen.update(present := tuple(segments))
        if len(present) < 2:
            continue
        if not (source and target):
            first = source or target or stated
            others = {
                code for code in seen if first and base_language(code) != base_language(first)
            }
            if len(set(map(base_language, others))) != 1:
                raise ModularError(
                    f"{path} has {', '.join(sorted(seen))}. Set `src_lang` and `tgt_lang`."
                )
            other = base_language(min(others))
            wanted = (other, first) if target else (first, other)
        else:
            wanted = (source, target)
        sides = [segments.get(choose(code, present)) for code in wanted]
        if sides[0] is not sides[1] and None not in sides:
            found = True
            yield segment_text(sides[0]), segment_text(sides[1])
    if seen and source and target and not found:
        raise ModularError(f"{path} has no {source} with {target}, only {', '.join(sorted(seen))}.")
