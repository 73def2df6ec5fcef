"""Foreign text is told from English, and codes and names count as neither."""

import pytest

from kmatch.data.languages import languages_of
from tests.support.pairs import pairs_of, product_rows

ENGLISH = ("How do I change my password?", "Use the link on the sign-in page.")
GERMAN = ("Wie ändere ich mein Passwort?", "Nutzen Sie den Link auf der Anmeldeseite.")
JAPANESE = ("パスワードを変更したいです", "ログイン画面のリンクを使ってください")


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        ([ENGLISH], None),
        ([row[:2] for row in product_rows(50)], None),
        ([ENGLISH] * 30 + [GERMAN], None),
        ([GERMAN], "de"),
        ([JAPANESE], "ja"),
        ([ENGLISH] * 3 + [GERMAN], "de"),
    ],
)
def test_it_finds_the_texts_that_need_a_multilingual_model(texts, language):
    found = languages_of(pairs_of(texts))
    assert (found.commonest if found.needs_multilingual else None) == language
