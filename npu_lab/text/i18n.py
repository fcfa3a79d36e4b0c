"""Translation of all learner-facing messages, through gettext catalogues.

Wrap a message in `_()` where it is shown and format it afterwards: `_("{n} cores").format(n=8)`. In
a table that is built at import time, mark it with `N_()` and call `_()` when it is shown.
"""

import gettext
import io
import itertools
import re
from functools import cache
from pathlib import Path

LANGUAGES = ("en", "zh")
LOCALES = Path(__file__).parents[1] / "locales"
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_language = "en"


def set_language(language: str) -> None:
    """Show findings, verdicts, hints, advice and plot labels in "en" or "zh" from now on."""
    global _language
    if language not in LANGUAGES:
        raise ValueError(f"unknown language {language!r}; choose one of {', '.join(LANGUAGES)}")
    _language = language


def get_language() -> str:
    return _language


def _(message: str) -> str:
    return _load_catalogue(_language).gettext(message)


def ngettext(singular: str, plural: str, count: int) -> str:
    return _load_catalogue(_language).ngettext(singular, plural, count)


def N_(message: str) -> str:
    return message


def translate_plot_label(text: str) -> str:
    """Translate a plot label from a lesson's code. Return `text` if it has no translation.

    Numbers are placeholders: "3.2 times as fast" is looked up as "{0} times as fast".
    """
    template = replace_numbers_with_fields(text)
    if template != text and _(template) != template:
        return _(template).format(*_NUMBER.findall(text))
    return _(text) if text else ""  # "" is the catalogue's header


def replace_numbers_with_fields(text: str) -> str:
    indices = itertools.count()
    return _NUMBER.sub(lambda _number: f"{{{next(indices)}}}", text)


@cache
def _load_catalogue(language: str) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    # Compiled on first use, so that there is no .mo file that could become stale.
    compiled = io.BytesIO()
    with (LOCALES / f"{language}.po").open("rb") as source:
        mofile.write_mo(compiled, pofile.read_po(source))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)
