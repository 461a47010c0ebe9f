"""The units of measure and currencies that a text names."""

from onmt_modular.text.checks.problem import CheckedText, once_per_text
from onmt_modular.text.word_lists import WordList

# Symbols mean the same in every language, and are units only after a number.
UNIT_SYMBOLS = {
    symbol: unit
    for unit, symbols in {
        "length.millimetre": "mm",
        "length.centimetre": "cm",
        "length.kilometre": "km",
        "length.foot": "ft",
        "length.mile": "mph",
        "mass.nanogram": "ng",
        "mass.microgram": "µg μg mcg",
        "mass.milligram": "mg",
        "mass.gram": "g",
        "mass.kilogram": "kg",
        "mass.ounce": "oz",
        "pound": "lb lbs £ gbp",
        "volume.microlitre": "µl μl",
        "volume.millilitre": "ml",
        "volume.decilitre": "dl",
        "volume.litre": "l",
        "dose.international units": "iu ie ui",
        "time.minute": "min",
        "time.hour": "h",
        "amount.millimole": "mmol",
        "amount.micromole": "µmol μmol",
        "temperature.celsius": "°c celsius",
        "temperature.fahrenheit": "°f fahrenheit",
        "money.dollar": "$ usd",
        "money.euro": "€ eur",
        "money.franc": "chf",
        "money.yen": "¥ jpy",
        "share.percent": "%",
        "share.permille": "‰",
        "data.kilobyte": "kb ko kib",
        "data.megabyte": "mb mo mib",
        "data.gigabyte": "gb gib",
    }.items()
    for symbol in symbols.split()
}


def unit_of(word: str, word_list: WordList | None) -> str | None:
    """Return the unit that a symbol or a word in small letters stands for."""
    return UNIT_SYMBOLS.get(word) or (word_list.units.get(word) if word_list else None)


def unit_name(unit: str) -> str:
    return unit.rpartition(".")[2]


@once_per_text
def mentions(side: CheckedText, unit: str) -> bool:
    """Whether a unit stands anywhere in a text. A long name may be part of a compound."""
    words = side.word_list.units if side.word_list else {}
    forms = [form for form, each in (UNIT_SYMBOLS | words).items() if each == unit]
    if unit == "length.metre":
        forms.append("m")
    text = side.lower.replace(". ", ".")
    return any(
        form in side.words if form.isalpha() and len(form) < 3 else form in text for form in forms
    )
