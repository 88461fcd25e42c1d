"""The charts of the relative schemes."""


def test_clipped_distances_show_the_row_of_each_distance(visit):
    reader = visit({"model_type": "wav2vec2-bert"})
    assert "chooses a row" in reader.text("#spectrum-about")
    assert reader.press("#spectrum", "ArrowRight") == ["Distance 1", "row of the table = 65"]


def test_a_grid_is_described_in_words(visit):
    reader = visit({"model_type": "swin"})
    assert "two tokens of a grid" in reader.text("#spectrum-about")
    assert "169" in reader.texts("#spectrum-facts dd")
