"""The scripts that are written without spaces between words, as character classes for `re`."""

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f"
# Chinese and Japanese, with their punctuation. These have no spaces between sentences either.
CJK = HAN + "\u3000-\u33ff\uff00-\uff9f"
_THAI_AND_LAO = "\u0e00-\u0eff"
_TIBETAN = "\u0f00-\u0fff"
_BURMESE = "\u1000-\u109f"
_KHMER = "\u1780-\u17ff"
UNSPACED = CJK + _THAI_AND_LAO + _TIBETAN + _BURMESE + _KHMER
