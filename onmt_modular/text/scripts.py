"""The scripts that are written without spaces between words, as character classes for `re`."""

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
# Chinese and Japanese, with their punctuation. These have no spaces between sentences either.
CJK = HAN + "\u3000-\u33ff\uff00-\uff9f"
_THAI_AND_LAO = "\u0e00-\u0eff"
_TIBETAN = "\u0f00-\u0fff"
_BURMESE = "\u1000-\u109f"
_KHMER = "\u1780-\u17ff"
UNSPACED = CJK + _THAI_AND_LAO + _TIBETAN + _BURMESE + _KHMER
# The same scripts by their Unicode property, for the `regex` package. This leaves out the
# punctuation and the full-width digits that they share with other scripts.
UNSPACED_BY_PROPERTY = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
