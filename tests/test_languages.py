"""Users' language codes against the names that published models have for their languages."""

import pytest
from transformers.models.m2m_100 import tokenization_m2m_100
from transformers.models.mbart50 import tokenization_mbart50
from transformers.models.nllb import tokenization_nllb

from onmt_modular import ModularError
from onmt_modular.text.languages import language_token, same_language

NLLB = tokenization_nllb.FAIRSEQ_LANGUAGE_CODES
MBART_50 = tokenization_mbart50.FAIRSEQ_LANGUAGE_CODES
M2M100 = [f"__{code}__" for code in tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]]
# Each of NLLB's languages that has a two-letter code, of its own or of its macrolanguage.
NLLB_BY_CODE = """
af:afr ak:aka am:amh ar:arb as:asm ay:ayr az:azj ba:bak be:bel bg:bul bm:bam bn:ben bo:bod bs:bos
ca:cat cs:ces cy:cym da:dan de:deu dz:dzo ee:ewe el:ell en:eng eo:epo es:spa et:est eu:eus fa:pes
ff:fuv fi:fin fj:fij fo:fao fr:fra ga:gle gd:gla gl:glg gn:grn gu:guj ha:hau he:heb hi:hin hr:hrv
ht:hat hu:hun hy:hye id:ind ig:ibo is:isl it:ita ja:jpn jv:jav ka:kat kg:kon ki:kik kk:kaz km:khm
kn:kan ko:kor kr:knc ks:kas ku:kmr ky:kir lb:ltz lg:lug li:lim ln:lin lo:lao lt:lit lv:lvs mg:plt
mi:mri mk:mkd ml:mal mn:khk mr:mar ms:zsm mt:mlt my:mya nb:nob ne:npi nl:nld nn:nno no:nob ny:nya
oc:oci om:gaz or:ory pa:pan pl:pol ps:pbt pt:por qu:quy rn:run ro:ron ru:rus rw:kin sa:san sc:srd
sd:snd sg:sag si:sin sk:slk sl:slv sm:smo sn:sna so:som sq:als sr:srp ss:ssw st:sot su:sun sv:swe
sw:swh ta:tam te:tel tg:tgk th:tha ti:tir tk:tuk tl:tgl tn:tsn tr:tur ts:tso tt:tat tw:twi ug:uig
uk:ukr ur:urd uz:uzn vi:vie wo:wol xh:xho yi:ydd yo:yor zh:zho zu:zul
"""


def token_for(code, tokens):
    return language_token(code, tokens, "tgt_lang", "model")


def test_each_language_of_nllb_is_found_by_its_usual_code():
    expected = dict(pair.split(":") for pair in NLLB_BY_CODE.split())
    expected |= {token[:3]: token[:3] for token in NLLB}
    assert {code: token_for(code, NLLB)[:3] for code in expected} == expected
    assert [token_for(token.replace("_", "-"), NLLB) for token in NLLB] == NLLB


def test_each_language_of_mbart_50_and_m2m100_is_found_by_any_of_the_lists_codes():
    for token in MBART_50:
        language, locale = token[:2], token.replace("_", "-").replace("XX", "CA")
        on_nllb = token_for(language, NLLB)
        assert token_for(locale, NLLB) == on_nllb
        assert {token_for(code, MBART_50) for code in (language, locale, on_nllb)} == {token}
    for token in M2M100:
        language = token.strip("_")
        codes = [language, f"{language}-US"]
        if language not in ("br", "fy"):  # NLLB has no Breton or Frisian
            codes.append(token_for(language, NLLB))
        assert {token_for(code, M2M100) for code in codes} == {token}


@pytest.mark.parametrize(
    ("tokens", "pairs"),
    [
        (NLLB, "ko-KR:kor_Hang ko-Kore:kor_Hang fil-PH:tgl_Latn ps-AF:pbt_Arab qu-PE:quy_Latn"),
        (NLLB, "fa-IR:pes_Arab fa-AF:prs_Arab ku-Arab-IQ:ckb_Arab az-IR:azb_Arab iw:heb_Hebr"),
        (NLLB, "zh-HK:zho_Hant zh-SG:zho_Hans ar-EG:arb_Arab es-419:spa_Latn ks-Deva:kas_Deva"),
        (NLLB, "sat-IN:sat_Beng tzm-MA:tzm_Tfng crh-UA:crh_Latn din:dik_Latn tmh:taq_Latn"),
        (NLLB, "de_DE.UTF-8:deu_Latn DE:deu_Latn ger:deu_Latn no-NO:nob_Latn tw-GH:twi_Latn"),
        (M2M100, "fil:__tl__ nb-NO:__no__ nso:__ns__ pt-BR:__pt__ zh-CN:__zh__ iw:__he__"),
        (MBART_50, "fil:tl_XX pt-BR:pt_XX zh-Hans:zh_CN sw-TZ:sw_KE ar-SA:ar_AR"),
    ],
)
def test_regional_and_older_codes(tokens, pairs):
    expected = dict(pair.split(":") for pair in pairs.split())
    assert {code: token_for(code, tokens) for code in expected} == expected


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        ("por pob", "pt-BR:pob pt_br:pob pob:pob pt:por pt-PT:por pt-AO:por"),
        ("por spa", "pt-BR:por es-MX:spa"),
        ("pt pt_br pt_PT es es_MX fr fr_CA", "pt-BR:pt_br pt-PT:pt_PT pt:pt es-MX:es_MX es-PE:es"),
        ("srp_Cyrl hbs srp_Latn bos_Latn", "sr:srp_Cyrl sr-Latn:srp_Latn sr@latin:srp_Latn"),
        ("cmn_Hans cmn_Hant yue_Hant", "zh-CN:cmn_Hans zh-TW:cmn_Hant zh-Hant-HK:cmn_Hant"),
        ("zh zh_CN zh_tw zh_HK", "zh:zh zh-CN:zh_CN zh-TW:zh_tw zh-HK:zh_HK"),
        ("pes prs pes_Latn", "fa:pes fa-IR:pes fa-AF:prs"),
        ("ara arb ara_Latn arz", "ar:ara ar-SA:ara arb:arb"),
        ("nor nob nno", "nb:nob nb-NO:nob no:nor nn-NO:nno"),
        ("jpn jpn_Hira jpn_Latn", "ja:jpn ja-JP:jpn"),
    ],
)
def test_marian_tags(names, pairs):
    tags = [f">>{name}<<" for name in names.split()]
    expected = dict(pair.split(":") for pair in pairs.split())
    assert {code: token_for(code, tags).strip("><") for code in expected} == expected


@pytest.mark.parametrize("code", ["sr-Latn", "sr-ME", "pa-PK", "hi-Latn", "xx", "", "de-Cyrl"])
def test_another_script_or_language_is_never_taken(code):
    with pytest.raises(ModularError, match="no single language"):
        token_for(code, NLLB)


def test_synonyms_are_the_same_language():
    assert all(map(same_language, ["tl", "iw", "pob", "no"], ["fil", "he", "pt-BR", "nb"]))
    assert not any(map(same_language, ["nn", "ku", "zh-CN"], ["nb", "ckb", "zh-TW"]))


@pytest.mark.parametrize(
    ("code", "token"),
    [
        ("de", "deu_Latn"),
        ("de-AT", "deu_Latn"),
        ("deu_Latn", "deu_Latn"),
        ("zh", "zho_Hans"),
        ("zh-TW", "zho_Hant"),
        ("zh-Hant", "zho_Hant"),
        ("nb", "nob_Latn"),
        ("ar", "arb_Arab"),
    ],
)
def test_language_codes_find_their_token(code, token):
    tokens = ["deu_Latn", "zho_Hans", "zho_Hant", "nob_Latn", "nno_Latn", "arb_Arab", "arb_Latn"]
    assert language_token(code, tokens, "tgt_lang", "model") == token


def test_a_script_picks_among_tokens_and_is_never_ignored():
    tokens = [">>cmn<<", ">>cmn_Hans<<", ">>cmn_Hant<<", "srp_Cyrl"]
    assert language_token("zh", tokens, "tgt_lang", "model") == ">>cmn_Hans<<"
    for code, choices in (("sr-Latn", tokens), ("zh-TW", ["zh_CN"])):
        with pytest.raises(ModularError, match="no single language"):
            language_token(code, choices, "tgt_lang", "model")
