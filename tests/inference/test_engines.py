import copy
import random
import types

import pytest
import torch
from helpers import PAPER, SENTENCES, needs_gpu, tiny_cmlm, tiny_dat
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from make_numbers import spell

from hf_nat.decoding import Constraints
from hf_nat.inference import SentenceTranslator, core_sharing, cuda_engine, onnx_engine
from hf_nat.inference.batching import token_batches
from hf_nat.inference.cuda_engine import CudaGraphEngine, bucket
from hf_nat.inference.engine import ModelWatch
from hf_nat.inference.onnx_engine import Int8Engine
from hf_nat.modeling.loading import load_checkpoint
from hf_nat.modeling.padding import padded
from hf_nat.modeling.shortlists import add_target_pieces, shortlists_of
from hf_nat.modeling.stamp import stamp

PREDICTED_PAPER = {**PAPER, "graph_size": "predicted", "max_sentence_length": 10, "max_link_length": 5}
CMLM = {"max_sentence_length": 12}


def varied_sentences():
    generator = random.Random(0)
    return [" ".join(generator.choices(SENTENCES, k=1 + number % 6)) for number in range(12)]


def stage_inputs(rows, ratio=3):
    ids = padded(rows, 1)
    return ids, ids != 1, padded([[1] * ratio * len(row) for row in rows], 0).bool()


@pytest.mark.parametrize("engine", ["eager", "int8"])
def test_a_translation_does_not_depend_on_its_batch(demo, tokenizer, engine, two_threads):
    translator, sentences = SentenceTranslator(demo, tokenizer, engine), varied_sentences()
    alone = translator.translate(sentences, "de", batch_size=1)
    assert translator.translate(sentences, "de", batch_size=7) == alone
    assert translator.translate(sentences[::-1], "de") == alone[::-1]


def test_the_default_on_a_cpu_is_int8_and_stays_close_to_float32(demo, tokenizer, monkeypatch):
    plain = [SentenceTranslator(demo, tokenizer, "eager").translate(SENTENCES, to) for to in tokenizer.languages[1:]]
    monkeypatch.setattr(demo, "run_stage", None)
    fast = [SentenceTranslator(demo, tokenizer).translate(SENTENCES, to) for to in tokenizer.languages[1:]]
    same = [one == other for pair in zip(plain, fast, strict=True) for one, other in zip(*pair, strict=True)]
    assert sum(same) >= 0.85 * len(same)


@pytest.mark.parametrize(("settings", "weight_range"), [({}, None), (PREDICTED_PAPER, None), ({}, 63)])
def test_int8_graph_is_close_to_the_models_own(settings, weight_range, monkeypatch):
    if weight_range:
        monkeypatch.setattr(onnx_engine, "safe_weight_range", lambda: weight_range)
    model = tiny_dat(vocab_size=23, initializer_range=0.1, **settings)
    engine, inputs = Int8Engine(model), stage_inputs([[4, 12, 2], [5, 13, 14, 15, 16, 2], [4, 2]])
    transitions, scores, words = engine("graph_stage", *inputs)
    expected_transitions, expected_scores, expected_words = model.graph_stage(*inputs)
    real = inputs[2]
    torch.testing.assert_close(transitions, expected_transitions, atol=0.05, rtol=0)
    torch.testing.assert_close(scores[real], expected_scores[real], atol=0.05, rtol=0)
    assert (words == expected_words)[real].float().mean() > 0.8
    if model.length_head:
        asked = torch.tensor([[7, 8], [9, 0], [22, 3]]), torch.tensor([[True, True], [True, False], [True, True]])
        _, scores, words, asked_scores = engine("graph_stage", *inputs, *asked, top_words=5)
        _, expected_scores, expected_words, expected_asked = model.graph_stage(*inputs, *asked, top_words=5)
        torch.testing.assert_close(scores[real], expected_scores[real], atol=0.05, rtol=0)
        assert (words == expected_words)[real].float().mean() > 0.8
        wanted = real[..., None] & asked[1][:, None]
        torch.testing.assert_close(asked_scores[wanted], expected_asked[wanted], atol=0.05, rtol=0)
        assert engine("length_stage", *inputs[:2])[0].tolist() == model.length_stage(*inputs[:2])[0].tolist()


def test_int8_follows_the_weights_and_reports_damaged_ones(demo, tokenizer):
    model = copy.deepcopy(demo)
    translator = SentenceTranslator(model, tokenizer)
    german, french = (translator.translate(SENTENCES[:1], to) for to in ("de", "fr"))
    with torch.no_grad():
        model.embedding.weight[[5, 6]] = model.embedding.weight[[6, 5]]
    assert translator.translate(SENTENCES[:1], "de") == french != german
    with torch.no_grad():
        model.encoder.layers[0].feed_forward.norm.weight[0] = torch.nan
    with pytest.raises(FloatingPointError):
        translator.translate(SENTENCES[:1], "de")


CHANGES = {
    "in place": lambda model: torch.nn.init.zeros_(model.embedding.weight[0]),
    "through data": lambda model: model.link_head.gate.weight.data.mul_(2),
    "loaded": lambda model: model.load_state_dict(tiny_dat(1).state_dict()),
    "assigned": lambda model: model.load_state_dict(tiny_dat(1).state_dict(), assign=True),
    "cast": lambda model: model.half(),
    "module": lambda model: setattr(model.link_head, "gate", torch.nn.Linear(16, 2)),
    "config": lambda model: setattr(model.config, "max_link_length", 2),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_each_kind_of_change_is_noticed(change):
    model = tiny_dat()
    watch = ModelWatch(model)
    model.generate(torch.tensor([[4, 12, 2]]))
    assert not watch.changed()
    change(model)
    assert watch.changed()


def test_the_exported_graph_is_cached_without_weights_and_works_without_a_cache(tmp_path, monkeypatch):
    inputs = stage_inputs([[4, 12, 2]])
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "file" / "cache")
    (tmp_path / "file").touch()
    expected = Int8Engine(tiny_dat(1, vocab_size=20_000))("graph_stage", *inputs)

    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path)
    Int8Engine(tiny_dat(0, vocab_size=20_000))("graph_stage", *inputs)
    (cached,) = (tmp_path / "hf_nat").iterdir()
    assert cached.stat().st_size < 20_000 * 16
    monkeypatch.setattr(torch.onnx, "export", None)
    torch.testing.assert_close(Int8Engine(tiny_dat(1, vocab_size=20_000))("graph_stage", *inputs), expected)


@pytest.mark.parametrize("settings", [{}, PREDICTED_PAPER, CMLM])
def test_cuda_engine_pads_reuses_and_bounds_its_graphs(settings, monkeypatch):
    """On a CPU, with a capture that recomputes into the same outputs as a replay would."""
    captures = []

    def capture(compute):
        captures.append(outputs := compute())
        return outputs, lambda: [static.copy_(fresh) for static, fresh in zip(outputs, compute(), strict=True)]

    monkeypatch.setattr(cuda_engine, "graph_capturer", lambda device: capture)
    monkeypatch.setattr(cuda_engine, "MAX_GRAPHS", 2)
    monkeypatch.setattr(cuda_engine, "triton_runs_on", lambda device: False)
    model, generator = (tiny_cmlm if settings is CMLM else tiny_dat)(**settings), random.Random(0)
    search, counts = model.searcher(CudaGraphEngine(model, torch.float32)), []
    for lengths in [9, 10, 3, 4, 5, 6], [10, 9, 2, 3, 4], [3], [2, 2], [9, 10, 3, 4, 5, 6]:
        ids = padded([generator.choices(range(4, 24), k=length) for length in lengths], 1)
        arguments = ids, ids != 1, [Constraints(prefix=[7] * bool(settings))] * len(ids)
        with torch.no_grad():
            assert [own[0].words for own in search(*arguments)] == [
                own[0].words for own in model.searcher()(*arguments)
            ]
        counts.append(len(captures))
    assert settings or counts == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("settings", [{}, {"hidden_size": 72, "num_attention_heads": 3, "max_link_length": 5}])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float16, 0.1)])
@torch.no_grad()
def test_the_fused_gpu_kernels_give_the_models_own_graph(settings, dtype, tolerance, monkeypatch):
    """In Triton's interpreter, if there is no GPU."""
    pytest.importorskip("triton", minversion=None if torch.cuda.is_available() else "3.9")
    from hf_nat.inference.cuda_modules import kernels, stand_ins

    monkeypatch.setattr(kernels, "ENOUGH_PROGRAMS", 4)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = tiny_dat(vocab_size=600, initializer_range=0.15, **settings).to(device)
    inputs = [part.to(device) for part in stage_inputs([[4, 12, 2], [5, *range(13, 25), 2]])]
    transitions, scores, words = copy.deepcopy(model, stand_ins(model)).to(dtype).graph_stage(*inputs)
    expected_transitions, expected_scores, expected_words = model.graph_stage(*inputs)
    torch.testing.assert_close(transitions, expected_transitions, atol=tolerance, rtol=0)
    torch.testing.assert_close(scores, expected_scores, atol=tolerance, rtol=0)
    assert (words == expected_words).float().mean() > 0.9


def test_int8_scores_only_a_languages_own_pieces_and_the_sources_until_the_weights_change():
    model, own = tiny_dat(vocab_size=2000, initializer_range=0.1, language_tags={"en": 4, "de": 5}), range(300, 700)
    add_target_pieces(model, {"de": own})
    stamp(model)
    source = [*range(1000, 1040), 1000, 2]
    engine, inputs = Int8Engine(model), stage_inputs([[5, *source], [4, *source]])
    with torch.no_grad():
        logits = model(inputs[0]).logits
    allowed = sorted({0, 1, 2, 3, 5, *own, *source})
    _, scores, words = engine("graph_stage", *inputs)
    expected = [logits[0][:, allowed].log_softmax(-1).amax(-1), logits[1].log_softmax(-1).amax(-1)]
    torch.testing.assert_close(scores[..., 0], torch.stack(expected), atol=0.05, rtol=0)
    assert set(words[0, :, 0].tolist()) <= set(allowed)
    assert set(words[0, :, 0].tolist()) & set(source[:-1])

    with torch.no_grad():
        model.decoder.norm.bias[0] += 0.01
    torch.testing.assert_close(
        engine("graph_stage", *inputs)[1][..., 0], logits.log_softmax(-1).amax(-1), atol=0.05, rtol=0
    )


def test_the_demo_and_trained_models_have_shortlists(demo, trained_cmlm):
    assert shortlists_of(demo).keys() == {"en", "de", "fr", "es", "nl"}
    model, tokenizer = load_checkpoint(trained_cmlm)
    (german, french), lists = tokenizer.encode_pieces(["zwei", "deux"]), shortlists_of(model)
    assert set(german) <= set(lists["de"].tolist())
    assert not set(french) <= set(lists["de"].tolist())


@needs_gpu
def test_cuda_graphs_equal_eager_execution(demo, tokenizer):
    model, sentences = copy.deepcopy(demo).cuda(), varied_sentences()
    graphs = SentenceTranslator(model, tokenizer, keep_dtype=True)
    expected = SentenceTranslator(model, tokenizer, "eager").translate(sentences, "de")
    for batch_size in None, 1, 5, None:
        assert graphs.translate(sentences, "de", batch_size=batch_size) == expected
    assert SentenceTranslator(model, tokenizer).translate(SENTENCES[:1], "de") == ["Wo ist der Bahnhof?"]


@needs_gpu
def test_cuda_graphs_equal_eager_execution_for_a_cmlm(trained_cmlm):
    (model, tokenizer), sentences = load_checkpoint(trained_cmlm), [spell(n, "en") for n in range(7, 90_000, 997)]
    expected = SentenceTranslator(model.cuda(), tokenizer, "eager").translate(sentences, "de")
    assert SentenceTranslator(model, tokenizer, keep_dtype=True).translate(sentences, "de") == expected


def test_a_sentence_stops_sharing_cores_while_runs_stall_and_then_tries_again(monkeypatch):
    cores, clock = core_sharing.CoreSharing(), [0.0]
    monkeypatch.setattr(core_sharing, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    for size, seconds in [(10, 1), (90, 9), (10, 1.5)] * 9 + [(10, 3)] * core_sharing.MAX_STALLS:
        assert cores.is_worthwhile()
        with cores.timing(size):
            clock[0] += seconds
    assert [cores.is_worthwhile() for _ in range(core_sharing.RUNS_ALONE)].count(True) == 1


def test_buckets():
    assert sorted({bucket(size) for size in range(1, 50)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
    assert all(size <= bucket(size) < 1.5 * size for size in range(1, 5000))


@given(st.lists(st.integers(1, 40)), st.integers(1, 100), st.none() | st.integers(1, 5))
def test_token_batches_cover_everything_within_their_limits(lengths, max_tokens, max_rows):
    batches = list(token_batches(lengths, max_tokens, max_rows))
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    assert [lengths[index] for batch in batches for index in batch] == sorted(lengths)
    for batch in batches:
        assert len(batch) == 1 or (len(batch) * lengths[batch[-1]] <= max_tokens and len(batch) <= (max_rows or 100))
