import sys
import unicodedata

import pytest
from lab.texts import coin_flips, paragraphs

from posenc import PosencError
from posenc.lab.corpus import UNKNOWN, load_corpus, make_corpus, without_repeats


def spelled(corpus, tokens):
    return "".join(("?" + corpus.alphabet)[token] for token in tokens)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a b\n\nc\n\na b\n\nd", "a b\n\nc\n\nd"),
        ("a b\n \n\n   a\n   b\n\nc", "a b\n\nc"),
        ("a\nb\na\nc\n", "a\nb\nc"),
        ("a\na\n\nb", "a\na\n\nb"),
    ],
)
def test_repeats_are_removed(text, expected):
    assert without_repeats(text) == expected


def test_the_two_parts_are_the_text_cut_once():
    text = "\n\n".join(paragraphs(160))
    corpus = make_corpus(text + "\n\n" + text, "twice")
    assert spelled(corpus, corpus.training) + spelled(corpus, corpus.held_out) == text
    assert len(corpus.held_out) == 3 * 512 + 1
    assert corpus.overlap == 0


def test_repeats_within_a_paragraph_are_reported():
    assert make_corpus(coin_flips(3000) * 2, "twice").overlap == 1


def test_no_held_out_paragraph_of_the_default_text_is_trained_on():
    corpus = load_corpus(None)
    training, held_out = (
        {" ".join(paragraph.split()) for paragraph in spelled(corpus, part).split("\n\n")[1:-1]}
        for part in (corpus.training, corpus.held_out)
    )
    assert len(held_out) > 50
    assert not training & held_out


def test_the_alphabet_comes_from_the_training_text_alone():
    corpus = make_corpus("x" + coin_flips(6000, "犬猫🐕") + "zz", "animals")
    assert set(corpus.alphabet) == set("犬猫🐕")
    assert [corpus.training[0], *corpus.held_out[-2:]] == [UNKNOWN] * 3


def test_frequencies_alone_give_the_entropy_of_dice():
    corpus = make_corpus(coin_flips(60_000, "aabc"), "dice")
    assert corpus.frequency_bits() == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline, tmp_path):
    text = "\n\n".join(f"café {paragraph}" for paragraph in paragraphs(60))
    path = tmp_path / "text.txt"
    path.write_text(text, encoding, newline=newline)
    corpus = load_corpus(path)
    assert spelled(corpus, corpus.training) + spelled(corpus, corpus.held_out) == text


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda text: unicodedata.normalize("NFD", text), id="separate accents"),
        pytest.param(lambda text: text.replace(" ", "\xa0"), id="no-break spaces"),
        pytest.param(lambda text: text.replace("\n", " \t\n"), id="trailing spaces"),
    ],
)
def test_texts_that_look_the_same_read_the_same(change, tmp_path):
    text = "\n\n".join(f"  café 犬が {paragraph}" for paragraph in paragraphs(60)).strip()
    path = tmp_path / "text.txt"
    path.write_text(change(text), "utf-8")
    corpus = load_corpus(path)
    assert spelled(corpus, corpus.training) + spelled(corpus, corpus.held_out) == text


@pytest.mark.parametrize(
    ("phrase", "encoding"),
    [
        ("これは位置のベクトルです", "shift_jis"),
        ("これは位置のベクトルです", "euc_jp"),
        ("これは位置のベクトルです", "iso2022_jp"),
        ("吾輩は猫である。名前はまだ無い。①～髙", "cp932"),
        ("这是位置的向量", "gbk"),
        ("это вектор позиции", "cp1251"),
    ],
)
def test_an_older_encoding_is_read_even_among_much_ascii(phrase, encoding, tmp_path):
    text = "\n\n".join(phrase + paragraph for paragraph in paragraphs(60))
    path = tmp_path / "text.txt"
    path.write_text(text, encoding)
    corpus = load_corpus(path)
    assert spelled(corpus, corpus.training) + spelled(corpus, corpus.held_out) == text
    assert path.read_text(corpus.encoding) == text


@pytest.mark.parametrize("phrase", ["« Ça a été créé… »", "þýðing á íslensku", "————————"])
def test_western_accents_and_rules_are_not_taken_for_an_older_encoding(phrase, tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("\n\n".join(phrase + paragraph for paragraph in paragraphs(60)), "cp1252")
    assert set(phrase) <= set(load_corpus(path).alphabet)


def test_a_python_without_help_topics_is_told_to_give_a_file(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydoc_data.topics", None)
    with pytest.raises(PosencError, match="--text FILE"):
        load_corpus(None)
