import itertools
from xml.etree import ElementTree

import pytest
from helpers import SENTENCES

import hf_nat
from hf_nat.cli import main
from hf_nat.evaluation.svg import CHOSEN, OTHER


def elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f"{{*}}{tag}")


@pytest.mark.parametrize("method", ["lookahead", "beam"])
def test_the_bold_words_spell_the_translation_along_a_connected_path(demo, tokenizer, method):
    picture = hf_nat.draw_graph(demo, tokenizer, SENTENCES[6], "de", method=method)
    bold = [node for node in elements(picture._repr_svg_(), "text") if node.get("font-weight")]
    assert " ".join(node.text for node in bold).replace(" ·", "") == f"<s> {picture.translation} </s>"
    links = {
        colour: [path.get("d") for path in elements(picture.svg, "path") if path.get("stroke") == colour]
        for colour in (CHOSEN, OTHER)
    }
    heights = [str(int(node.get("y")) - 5) for node in bold]
    assert [(d.split("C")[0].split()[1], d.split()[-1]) for d in links[CHOSEN]] == list(itertools.pairwise(heights))
    assert links[OTHER]


def test_text_stays_text(tmp_path):
    hostile = '</text><script>alert("a & b")</script>'
    main(["graph", "--to=de", f"--output={tmp_path / 'g.svg'}", f"{hostile}\x07"])
    svg = (tmp_path / "g.svg").read_text("utf-8")
    assert f"{hostile}�" in [node.text for node in elements(svg, "text")]
    assert {node.tag.split("}")[1] for node in ElementTree.fromstring(svg).iter()} == {
        "svg",
        "rect",
        "text",
        "path",
        "circle",
    }


def test_no_words_no_graph(demo, tokenizer):
    with pytest.raises(ValueError, match="no words"):
        hf_nat.draw_graph(demo, tokenizer, " 12 ", "de")
