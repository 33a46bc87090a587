from otnn.tracking.descriptions import MAX_DESCRIPTION_LENGTH, format_card_description

CARD = r"""# small: otnn

| Rows | F1 | Macro-F1 | Note |
| --- | ---: | --- | --- |
| validation | 92.0 | 93.1 | a \| b |
| test | 90.0 | 89.7 |  |

| Setting | Value |
| --- | --- |
| commit |  |
| seed | 0 |"""


def test_card_tables_become_lists():
    assert format_card_description(CARD).splitlines() == [
        "# small: otnn",
        "",
        "- **validation**: *F1* 92.0; *Macro-F1* 93.1; *Note* a | b",
        "- **test**: *F1* 90.0; *Macro-F1* 89.7",
        "",
        "Setting:",
        "",
        "- **seed**: 0",
    ]


def test_class_names_render_no_html_or_images():
    description = format_card_description("Labels comments as <iframe>, ![x](y).")
    assert description == "Labels comments as &lt;iframe>, !&#91;x](y)."


def test_long_card_is_truncated_after_a_complete_line():
    description = format_card_description(CARD + "\n| name | 12345 |" * 1000)
    assert MAX_DESCRIPTION_LENGTH - 20 < len(description) <= MAX_DESCRIPTION_LENGTH
    assert description.endswith("\n- **name**: 12345")
