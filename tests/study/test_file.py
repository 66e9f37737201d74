import pytest

from prednext_lightning.errors import InputError
from prednext_lightning.study.file import Study, parse_layer

HEAD = "data: {d: --data UCF101}\npretrain_on: d\n"


def read(tmp_path, text, *overlays):
    (tmp_path / "study.yaml").write_bytes(text.encode())
    return Study.read(tmp_path / "study.yaml", [parse_layer(each, "overlay") for each in overlays])


def test_what_a_row_varies_survives_an_overlay_and_classes_come_before_their_options(tmp_path):
    text = HEAD + "options: --data.frames 16 --model.backbone.width=8\n"
    text += "rows: {a: {pretrain: --data.frames 10 --model.backbone X --config cvrl}}"
    study = read(tmp_path, text, {"options": "--data.frames 4 --config cpu"})
    assert " ".join(study.words(study.rows[0], "d", ["options", "pretrain"])) == (
        "--config cvrl --data UCF101 --config cpu --data.frames 16 --data.frames 4 --data.frames 10 "
        "--model.backbone X --model.backbone.width 8"
    )


def test_rows_are_picked_by_name_from_a_file_with_a_bom_and_crlf(tmp_path):
    study = read(tmp_path, "\ufeff" + (HEAD + "rows:\n  SimCLR:\n  SimCLR + PredNext:\n  0.5:\n").replace("\n", "\r\n"))

    def picked(*patterns):
        return [row.name for row in study.pick(patterns)]

    assert picked("simclr") == ["SimCLR"]
    assert picked("0.5", "simclr+prednext") == ["SimCLR + PredNext", "0.5"]
    assert picked("SIMCLR*") == ["SimCLR", "SimCLR + PredNext"]
    with pytest.raises(InputError, match="The rows are: simclr, simclr_prednext, 0_5"):
        picked("moco")


def test_names_seeds_and_pasted_options_mean_what_they_say(tmp_path):
    study = read(tmp_path, HEAD + "seeds: [010]\nrows: {off: {pretrain: --model.lr\xa01}, 010: }")
    assert (study.seeds, [row.name for row in study.rows]) == ([10], ["off", "010"])
    assert study.words(study.rows[0], "d", ["pretrain"])[-2:] == ["--model.lr", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rows"),
        ("rows: [a", "not valid YAML"),
        (HEAD + "rows:\n  a:\n  a:\n", "'a' appears again in line 5"),
        (HEAD + "rows: {a b: , A-B: }", "Rename"),
        (HEAD + "seed: 1\nrows: {a: }", "unknown key 'seed'"),
        (HEAD + "rows: {a: {finetune_on: e}}", "no data set 'e'"),
        (HEAD + "rows: {a: {finetune: --model.lr 1}}", "no finetune_on"),
        (HEAD + "rows: {a: {pretrain_on: [d, d]}}", "one name each"),
        (HEAD + "rows: {a: {pretrain: {model.lr: 1}}}", "as you would type them"),
        (HEAD + "rows: {a: {pretrain: simclr}}", "as you would type them"),
        (HEAD + "rows: {a: {pretrain: --seed_everything 1}}", "sets --seed_everything itself"),
        (HEAD + "format_version: 2\nrows: {a: }", "format version 2"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
