import random

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.features.layout_text import parse_layout, read_layout
from tests.features import model

LAYOUT = [0, 1, 2, 3, 4, 4, 5, 5, *[6] * 8, *[7] * 8, *[10] * 8]
ROWS = [", ".join(map(str, LAYOUT[at : at + 4])) for at in range(0, 32, 4)]
BOTH_WINGS = [LAYOUT[4 * rank + min(file, 7 - file)] for rank in range(8) for file in range(8)]
BODY = ",\n    ".join(ROWS)


def kings_everywhere():
    """Each king stands on every square once."""
    for square in chess.SQUARES:
        board = chess.Board.empty()
        board.set_piece_map({square: chess.Piece.from_symbol("K"), square ^ 36: chess.Piece.from_symbol("k")})
        yield board


@pytest.mark.parametrize("size", [32, 64])
@pytest.mark.parametrize("highest", [0, 3, 31, 255])
def test_random_layouts_agree_with_a_plain_model(boards, size, highest):
    luck = random.Random(size + highest)
    layout = [luck.randint(0, highest) for _ in range(size)]
    buckets, boards = dp.KingBuckets(layout, mirrored=size == 32), [*boards[::4], *kings_everywhere()]
    assert (buckets.inputs, buckets.width) == (768 * (max(layout) + 1), 32)
    model.assert_encodes(boards, buckets)


@pytest.mark.parametrize(
    "features",
    [[dp.KingBuckets(LAYOUT), "Full_Threats"], ["PP_3Wide", dp.KingBuckets(range(64)), dp.KingBuckets(LAYOUT)]],
)
def test_king_buckets_join_other_sets(boards, features):
    model.assert_encodes(boards[::4], features)


def test_one_bucket_without_mirroring_is_chess768(positions):
    plain = dp.KingBuckets([0] * 64, mirrored=False)
    assert np.array_equal(dp.encode(positions, plain), dp.encode(positions, "Chess768"))


def test_a_table_that_is_the_same_on_both_wings_must_say_whether_it_is_mirrored():
    with pytest.raises(ValueError, match="mirrored=True or False"):
        dp.KingBuckets(BOTH_WINGS)
    assert dp.KingBuckets(BOTH_WINGS, mirrored=True) == dp.KingBuckets(LAYOUT)
    assert dp.KingBuckets(BOTH_WINGS, mirrored=False).layout == tuple(BOTH_WINGS)
    with pytest.raises(ValueError, match="rank 8 is not"):
        dp.KingBuckets([*BOTH_WINGS[:-1], 0], mirrored=True)
    with pytest.raises(ValueError, match="always mirrored"):
        dp.KingBuckets(LAYOUT, mirrored=False)


@pytest.mark.parametrize("mirrored", [True, False])
def test_recipes_and_stored_names_keep_the_meaning_of_such_a_table(tmp_path, mirrored):
    buckets, recipe = dp.KingBuckets(BOTH_WINGS, mirrored=mirrored), tmp_path / "recipe.toml"
    assert dp.Stream("a.vf", features=buckets.identity).features == buckets  # As networks and checkpoints hold it.
    recipe.write_text(text := f'sources = ["a.vf"]\n[features]\nking_buckets = {BOTH_WINGS}\n')
    with pytest.raises(dp.DataError, match="mirrored = true"):
        dp.Stream.load(recipe)
    recipe.write_text(f"{text}mirrored = {str(mirrored).lower()}")
    dp.Stream.load(recipe).save(tmp_path / "saved.toml")
    assert dp.Stream.load(tmp_path / "saved.toml").features == buckets


def test_a_layout_may_be_any_sequence_or_a_table_of_ranks():
    forms = LAYOUT, tuple(LAYOUT), np.array(LAYOUT, np.uint8), np.reshape(LAYOUT, (8, 4)), iter(LAYOUT)
    assert {dp.KingBuckets(form) for form in forms} == {dp.KingBuckets(LAYOUT)}


@pytest.mark.parametrize(
    ("layout", "error", "cause"),
    [
        ([0] * 33, ValueError, "32 numbers .* not 33"),
        ([], ValueError, "not 0"),
        (np.zeros((4, 8), int), ValueError, "not 4 by 8"),
        ([-1] * 32, ValueError, "from 0 to 255, not -1"),
        ([256] * 64, ValueError, "not 256"),
        ([0.5] * 32, TypeError, "whole number"),
        ("0" * 32, TypeError, "a list of"),
        (32, TypeError, "a list of"),
    ],
)
def test_a_wrong_layout_is_refused(layout, error, cause):
    with pytest.raises(error, match=cause):
        dp.KingBuckets(layout)


@pytest.mark.parametrize(
    "text",
    [
        ",".join(map(str, LAYOUT)),
        "\n".join(map(str, LAYOUT)),
        "\n\n".join(ROWS).replace(", ", "\t"),
        "\n".join(ROWS).replace(", ", ";"),
        f"#[rustfmt::skip]\npub const BUCKETS_2: [usize; 32] = [\n    {BODY}, // rank 8: 1, 2\n];\n",
        f"const N: usize = 11;\nlet inputs = ChessBucketsMirrored::new([{BODY}]);",
        f"const LAYOUT: [u8; 64 / 2] = [{BODY.replace('10', '10_u8')}];",
        f"/* 11 buckets,\n 4 by 8 */\nstatic const uint8_t KING_BUCKETS[32] = {{\n    {BODY}\n}};",
        "const int layout[8][4] = {\n" + "".join(f"  {{{row}}}, // {n}\n" for n, row in enumerate(ROWS)) + "};",
        f"// clang-format off\ninline constexpr std::array<int, 32> Buckets = {{{BODY}}};",
        f"constexpr std::array<u32, 32> kBuckets{{{{\n{BODY.replace('10', '0xAu')}\n}}}};",
        f"constexpr MultiArray<std::uint8_t, 8, 4> Buckets = {{{BODY}}};",
        f"constexpr int N = 1 << 5;\nauto b = std::array<std::array<int, 4>, 8>{{{BODY}}};",
        f"using Inputs = nnue::KingBucketsMirrored<\n    Side::kAbcd,\n    {BODY}\n>;",
        f"using Inputs = Buckets<{BODY}>;",
        f"constexpr int Buckets[SQUARE_NB / 2] {{{BODY}}};",
        f"#include <stdint.h>\n#define N_BUCKETS 11\nconst int B[] = {{{BODY.replace('4', '04')}}};",
        f"#define LAYOUT {{ \\\n{BODY} \\\n}}",
        f"LAYOUT = [  # 11 buckets\n{BODY}]",
    ],
)
def test_a_layout_is_read_as_people_paste_and_save_it(tmp_path, text):
    assert parse_layout(text) == dp.KingBuckets(LAYOUT)
    (tmp_path / "layout").write_bytes(f"\ufeff{text}\n\n".replace("\n", "\r\n").encode())
    assert read_layout(str(tmp_path / "layout")) == dp.KingBuckets(LAYOUT)


def test_rusts_repeated_array_is_a_layout():
    assert parse_layout("const B: [usize; 32] = [0; 32];") == dp.KingBuckets([0] * 32)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no table"),
        (BODY.replace("5, 5", "5, x").encode(), "line 2: 'x' is not a whole number"),
        (BODY.replace("5, 5", "5, 5.5").encode(), "line 2: '5.5'"),
        (f"a = [{BODY}]\nb = [{BODY}]".encode(), "tables on lines 1 and 9"),
        (f"{{{BODY}, 3}}".encode(), "not 33"),
        (BODY.replace("3", "-3").encode(), "not -3"),
        (f"using Inputs = Mirrored<Side::Efgh, {BODY}>;".encode(), "files e-h"),
        (BODY.encode("utf-16"), "UTF-16"),
        (b"0," * 600_000, "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_layout_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "layout.h").write_bytes(content)
    with pytest.raises(ValueError, match=rf"layout\.h: .*{cause}"):
        read_layout(str(tmp_path / "layout.h"))
