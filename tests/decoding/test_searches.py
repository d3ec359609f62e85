import collections
import itertools
import math

import pytest
import torch
from helpers import DIGITS, LETTERS, ONE, ZERO, A, B, C, paths
from hypothesis import given
from hypothesis import strategies as st

from hf_nat import NatGenerationConfig
from hf_nat.decoding import GRAPH_SEARCHES, Constraints, Graph, Sentence, search_graph
from hf_nat.decoding.forcing import token_scores
from hf_nat.ngram import estimate

WORDS = 4, 5, 6
UNPRUNED = {"method": "beam", "beam_size": 10**6, "beams_per_length": 10**6, "candidates": 1000, "nucleus": 1}
NGRAMS = estimate([[4, 5, 6], [6, 6, 4], [5], [4, 5, 5, 4]], 7, order=3, pruning=[0])


def random_graph(vertices, seed, sharpness=1.5):
    """Emissions (vertex, word) and transitions."""
    generator = torch.Generator().manual_seed(seed)
    emissions = torch.full((vertices, 7), -torch.inf)
    emissions[1:-1, WORDS] = (torch.randn(vertices - 2, 3, generator=generator) * sharpness).log_softmax(-1)
    emissions[0, 0] = emissions[-1, 2] = 0
    forward = torch.ones(vertices, vertices, dtype=torch.bool).triu(1)
    links = (torch.randn(vertices, vertices, generator=generator) * sharpness).where(forward, -1e9).log_softmax(-1)
    return emissions, links.where(forward, -torch.inf)


def search(example, count=1, prefix=(), terms=(), real_repeats=None, ngrams=None, source=(4, 2), **options):
    emissions, transitions = example
    sentence = Sentence(source, Constraints(prefix, terms), real_repeats, lambda: ngrams)
    best = emissions[None].topk(3)
    graph = Graph(
        transitions[None], *best, [len(emissions)], [sentence], 1, emissions[None, :, sentence.constraints.ids]
    )
    return search_graph(graph, NatGenerationConfig(**{"method": "lookahead"} | options), count)[0]


def spellings(example):
    """Each path with each choice of its words: the path, the words, and the log-probabilities of links and of words."""
    emissions, transitions = (tensor.tolist() for tensor in example)
    for tokens in range(2, len(emissions) + 1):
        for path in paths(tokens, len(emissions)):
            links = sum(transitions[u][v] for u, v in itertools.pairwise(path))
            for words in itertools.product(WORDS, repeat=tokens - 2):
                yield path, words, links, sum(emissions[v][word] for v, word in zip(path[1:], words, strict=False))


def sentence_probabilities(example, transform=tuple):
    probabilities = collections.defaultdict(float)
    for _, words, links, emitted in spellings(example):
        probabilities[transform(words)] += math.exp(links + emitted)
    return probabilities


def contains(words, term):
    return any(tuple(words[start : start + len(term)]) == tuple(term) for start in range(len(words)))


@pytest.mark.parametrize(
    ("example", "options", "expected"),
    [
        (LETTERS, {"method": "greedy"}, [A, B]),
        (LETTERS, {"method": "lookahead"}, [C, B]),
        (LETTERS, {"method": "viterbi"}, [A, B]),
        (LETTERS, {"method": "joint_viterbi"}, [C, B]),
        (LETTERS, {"method": "beam"}, [A, B]),
        (LETTERS, {"word_weight": 0}, [A, B]),
        (LETTERS, {"word_weight": 0.8}, [A, B]),  # 0.5 * 0.5^w against 0.4 * 0.65^w: they cross at 0.85.
        (LETTERS, {"word_weight": 0.9}, [C, B]),
        (LETTERS, {"prefix": [A]}, [A, B]),
        (LETTERS, {"method": "beam", "terms": [[C]]}, [C, B]),
        (DIGITS, {}, [ONE, ZERO, ZERO]),
        (DIGITS, {"real_repeats": {ZERO}}, [ONE, ZERO, ZERO]),
        (DIGITS, {"real_repeats": {ONE}}, [ONE, ZERO]),
        (DIGITS, {"no_consecutive_repeat": 1}, [ONE, ZERO]),
    ],
)
def test_worked_examples(example, options, expected):
    assert search(example, **options)[0].words == expected


def test_worked_beam_score():
    assert search(LETTERS, **UNPRUNED)[0].score == pytest.approx(-0.498627, abs=1e-5)


def check_beam(example, probabilities, ngrams=None, **options):
    def score(words):
        ngram_score = 0.4 * sum(ngrams.log10_probabilities(words)) if ngrams else 0
        return (math.log(probabilities[words]) + ngram_score) / (len(words) + 1) ** 1.2

    found = search(example, 10**4, ngrams=ngrams, ngram_weight=0.4, length_exponent=1.2, **UNPRUNED, **options)
    assert {tuple(one.words): one.score for one in found} == pytest.approx(
        {words: score(words) for words in probabilities}, abs=1e-4
    )
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)


@given(st.integers(2, 7), st.integers(0, 1000), st.sampled_from([None, NGRAMS]))
def test_unpruned_beam_search_equals_enumeration(vertices, seed, ngrams):
    example = random_graph(vertices, seed)
    check_beam(example, sentence_probabilities(example), ngrams)


def test_beam_search_adds_a_stuttering_path_to_the_sentence_without_it():
    def without_stutter(words):
        return tuple(word for place, word in enumerate(words) if word == 5 or words[place - 1 : place] != (word,))

    example = random_graph(7, 0)
    check_beam(example, sentence_probabilities(example, without_stutter), NGRAMS, real_repeats={5})


def test_beam_search_under_bans_equals_enumeration_of_what_they_allow():
    example = random_graph(8, 1)
    everything = sentence_probabilities(example)

    def doubles(words, size):
        return any(words[i : i + size] == words[i + size : i + 2 * size] for i in range(len(words) - size))

    check_beam(
        example,
        {w: p for w, p in everything.items() if not doubles(w, 1) and not doubles(w, 2)},
        no_consecutive_repeat=2,
    )
    check_beam(
        example, {w: p for w, p in everything.items() if len(set(itertools.pairwise(w))) >= len(w) - 1}, no_repeat=2
    )


def test_bans_that_empty_the_beam_are_lifted():
    emissions, transitions = random_graph(7, 0)
    transitions = transitions.where(torch.ones(7, 7, dtype=torch.bool).tril(1), -torch.inf)  # Five words, of three.
    assert len(search((emissions, transitions), method="beam", no_repeat=1)[0].words) == 5


def test_beam_search_after_a_prefix_equals_enumeration_given_that_prefix():
    example = random_graph(7, 2)
    allowed = {words: p for words, p in sentence_probabilities(example).items() if words[:2] == (6, 4)}
    check_beam(example, {words: p / sum(allowed.values()) for words, p in allowed.items()}, NGRAMS, prefix=[6, 4])


def test_beam_search_with_terms_equals_enumeration_of_the_sentences_that_have_them():
    example, terms = random_graph(8, 3), [[4, 4, 5], [6]]
    allowed = {
        words: p for words, p in sentence_probabilities(example).items() if all(contains(words, t) for t in terms)
    }
    check_beam(example, allowed, terms=terms)


@given(
    st.integers(0, 1000),
    st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), min_size=1, max_size=3),
    st.integers(0, 4),
)
def test_the_narrowest_beam_still_places_terms_whenever_there_is_room(seed, terms, spare):
    example = random_graph(2 + 1 + sum(map(len, terms)) + spare, seed, sharpness=8)
    (found,) = search(example, prefix=[5], terms=terms, real_repeats=set(), method="beam", beam_size=1, candidates=1)
    assert found.words[0] == 5
    assert all(contains(found.words, term) for term in terms)


@pytest.mark.parametrize("method", GRAPH_SEARCHES)
def test_every_search_continues_a_prefix_and_refuses_what_cannot_fit(method):
    assert search(random_graph(9, 0), prefix=[6, 6, 4], real_repeats=set(), method=method)[0].words[:3] == [6, 6, 4]
    with pytest.raises(ValueError, match="too long"):
        search(random_graph(4, 0), prefix=[6, 6, 4], method=method)
    if method == "beam":
        assert search(random_graph(4, 0), terms=[[6, 6, 4]], method=method) == []
    else:
        with pytest.raises(ValueError, match="Only beam"):
            search(random_graph(9, 0), terms=[[6]], method=method)
    with pytest.raises(FloatingPointError, match="not finite"):
        search((LETTERS[0] * torch.nan, LETTERS[1]), method=method)


@given(st.integers(3, 7), st.integers(0, 1000), st.booleans(), st.sampled_from([0, 1, 1.5]))
def test_viterbi_equals_enumeration(vertices, seed, joint, exponent):
    example = random_graph(vertices, seed)
    ranked = (
        ((links + joint * emitted) / len(words) ** exponent, emitted, words)
        for _, words, links, emitted in spellings(example)
        if words
    )
    method = "joint_viterbi" if joint else "viterbi"
    assert search(example, method=method, viterbi_length_exponent=exponent)[0].words == list(max(ranked)[2])


@pytest.mark.parametrize("temperature", [1, 2])
def test_samples_follow_the_graphs_distribution(temperature):
    emissions, transitions = random_graph(5, 0)
    drawn = search(
        (emissions, transitions), 6000, method="sample", seed=0, nucleus=1, candidates=99, link_temperature=temperature
    )
    counts = collections.Counter(tuple(one.words) for one in drawn)
    expected = sentence_probabilities((emissions, (transitions / temperature).log_softmax(-1)))
    assert {words: counts[words] / 6000 for words in expected} == pytest.approx(expected, abs=0.015)


def test_sampling_keeps_to_the_nucleus_and_to_its_seed():
    def first_words(**options):
        return [one.words[0] for one in search(LETTERS, 300, method="sample", **options)]

    # The best first steps are c (0.26), a (0.25) and b (0.2).
    assert [set(first_words(nucleus=mass, seed=0)) for mass in (0.25, 0.5, 0.6)] == [{C}, {C, A}, {C, A, B}]
    assert first_words(seed=1) == first_words(seed=1) != first_words(seed=2)
    assert first_words(seed=1) != first_words(seed=1, source=(5, 2))
    unseeded = [(torch.manual_seed(0), first_words(), first_words())[1:] for _ in range(2)]
    assert unseeded[0] == unseeded[1]
    assert unseeded[0][0] != unseeded[0][1]


def test_token_scores_are_conditional_probabilities_over_all_paths():
    (emissions, transitions), words = (example := random_graph(7, 0)), (5, 4, 4)
    everything = sentence_probabilities(example)
    masses = [sum(p for other, p in everything.items() if other[:size] == words[:size]) for size in range(4)]
    expected = [math.log(after / before) for before, after in itertools.pairwise([*masses, everything[words]])]
    (scores,) = token_scores(transitions[None], emissions[None, :, [*words, 2]], [len(transitions)], [len(words)])
    assert scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"methd": "greedy"},
        {"method": "fast"},
        {"word_weight": -1},
        {"top_k": 5},
        {"beam_size": 2.5},
        {"repeats": "all"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        NatGenerationConfig().with_options(**options)


def test_a_ban_is_refused_by_a_search_that_would_ignore_it():
    with pytest.raises(ValueError, match="cannot ban"):
        NatGenerationConfig().with_options(method="viterbi", no_repeat=2)
