"""Equations 2 to 14, one sample, slot and block at a time, against the fast model."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cosine_similarity, gelu, layer_norm

from dico_edge.dico_train.losses import Objective
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import PRESETS, changed
from tests.support import tiny

TEXTS = ["a red top", "blue trousers and a green top", "black", "red top, blue trousers"]
LABELS = [0, 1, 2, 0]


def norm(vector):
    return layer_norm(vector, vector.shape[-1:])


def own(layer, block, vector):
    return vector @ layer.weight[block] + layer.bias[block, 0]


def literal_slots(head, tokens, is_image, rows):
    settings, reader = head.settings, head.readers[not is_image]
    slots_count, width = settings.slots, settings.block_width
    tokens = norm(tokens - reader.mean if settings.aligned else tokens)
    keys, values, slots = tokens @ reader.k, tokens @ reader.v, head.initial
    for _ in range(settings.steps):
        queries = (slots + head.initial if settings.anchored else slots) @ reader.q
        scores = keys @ queries.T / math.sqrt(keys.shape[1])  # (2)
        for token in range(len(tokens) if settings.bands and is_image else 0):
            for k in range(slots_count):
                height = (token // (len(tokens) // rows) + 0.5) / rows
                scores[token, k] -= (height - (k + 0.5) / slots_count) ** 2 / (2 * 0.12**2)
        attention = scores.softmax(dim=1) + 1e-6  # (3)
        updates = (attention / attention.sum(dim=0)).T @ values  # (4)
        blocks = []
        for m in range(settings.blocks):
            cell, part, states = torch.nn.GRUCell(width, width), slice(m * width, (m + 1) * width), []
            cell.weight_ih.data, cell.bias_ih.data = head.gru.input.weight[m].T, head.gru.input.bias[m, 0]
            cell.weight_hh.data, cell.bias_hh.data = head.gru.state.weight[m].T, head.gru.state.bias[m, 0]
            for k in range(slots_count):
                state = cell(updates[k, part], slots[k, part])  # (5)
                state = state + own(head.contract, m, gelu(own(head.expand, m, norm(state))))
                memory = head.prototypes[m]
                read = (norm(state) @ norm(memory).T / math.sqrt(width)).softmax(dim=0) @ memory  # (6)
                states.append(state + read if settings.prototype_residual else read)
            states = torch.stack(states)
            q, k, v = own(head.self_attention.qkv, m, norm(states)).chunk(3, dim=1)
            blocks.append(states + own(head.self_attention.out, m, (q @ k.T / math.sqrt(width)).softmax(dim=1) @ v))
        slots = torch.cat(blocks, dim=1)  # (7)
    return slots, tokens


def literal_contrastive(similarity, temperature):
    total, batch = 0, range(len(LABELS))
    for i in batch:
        matches = [j for j in batch if LABELS[j] == LABELS[i]]
        for j in matches:
            for pair in (similarity, lambda a, b: similarity(b, a)):
                rivals = sum(torch.exp(pair(i, other) / temperature) for other in batch)
                total -= torch.log(torch.exp(pair(i, j) / temperature) / rivals) / len(matches)
    return total / len(LABELS)


def literal_reconstruction(decoder, side):
    errors = []
    for slots, tokens in side:
        for place, token in enumerate(tokens):
            hidden = [gelu(decoder.inward(slot) + decoder.positions[place]) for slot in slots]
            shares = torch.cat([decoder.share(each) for each in hidden]).softmax(dim=0)
            made = sum(share * decoder.outward(each) for share, each in zip(shares, hidden, strict=True))
            errors.append((made - token).square().mean())
    return torch.stack(errors).mean()


def random_model(backbone, preset):
    sizes = {name: tiny.SETTINGS[name] for name in ("height", "width", "slots", "blocks", "block_width", "prototypes")}
    settings = changed(PRESETS[preset], sizes | {"backbone": backbone, "stride": 0, "temperature": 0.2})
    model = Dico.pretrained(replace(settings, global_id_loss=0.7, slot_id_loss=0.3, joint_loss=0.9)).eval()
    torch.manual_seed(1)
    for tensor in model.concepts.state_dict().values():
        tensor += 0.1 * torch.randn_like(tensor)  # The aligned start would hide whole layers behind zeros.
    return model


@pytest.mark.parametrize("preset", ["paper", "edge"])
@torch.no_grad()
def test_the_fast_model_agrees_with_the_equations(tiny_siglip, preset):
    model = random_model(tiny_siglip, preset)
    settings, objective = model.settings, Objective(model, 3)
    objective.log_temperatures += torch.tensor([0.0, 0.1, 0.2, 0.3])
    ids, lengths = model.tokens(TEXTS)
    image = model.image_features(torch.randint(0, 256, (4, 64, 32, 3), dtype=torch.uint8))
    text = model.text_features(ids, lengths)
    fast = model.head(image), model.head(text, lengths)
    seen = [literal_slots(model.concepts, tokens, True, 8) for tokens in image.tokens]
    read = [
        literal_slots(model.concepts, tokens[:length], False, 0)
        for tokens, length in zip(text.tokens, lengths, strict=True)
    ]
    for encoded, side in zip(fast, (seen, read), strict=True):
        torch.testing.assert_close(
            encoded.refined.slots.flatten(2), torch.stack([slots for slots, _ in side]), atol=1e-4, rtol=1e-4
        )

    def cosine(k, part):
        return lambda i, j: cosine_similarity(seen[i][0][k, part], read[j][0][k, part], dim=0)

    def mean(parts):
        return lambda i, j: sum(part(i, j) for part in parts) / len(parts)

    def whole(i, j):
        return cosine_similarity(image.pooled[i], text.pooled[j], dim=0)

    def identity(classifier, vectors):
        return (
            -sum(classifier(vector).log_softmax(dim=0)[label] for vector, label in zip(vectors, LABELS, strict=True))
            / 4
        )

    slots, width = range(settings.slots), settings.block_width
    by_slot = [cosine(k, slice(None)) for k in slots]
    by_block = [cosine(k, slice(m * width, (m + 1) * width)) for k in slots for m in range(settings.blocks)]
    temperatures = objective.log_temperatures.exp()
    expected = {"global": literal_contrastive(whole, temperatures[0])}  # (8)
    for name, parts, temperature in (
        ("slot", by_slot, temperatures[1]),
        ("block", by_block, temperatures[2]),
    ):  # (9, 10)
        parts = [mean(parts)] if settings.pooled else parts
        expected[name] = sum(literal_contrastive(part, temperature) for part in parts) / len(parts)
    expected["joint"] = literal_contrastive(mean([whole, mean(by_slot), mean(by_block)]), temperatures[3])
    expected["global_id"] = sum(identity(objective.global_classifier, side.pooled) for side in (image, text))  # (11)
    each_slot = [[own_slots[k] for own_slots, _ in side] for side in (seen, read) for k in slots]
    expected["slot_id"] = sum(identity(objective.slot_classifier, vectors) for vectors in each_slot) / len(
        slots
    )  # (12)
    expected["reconstruction"] = sum(map(literal_reconstruction, objective.decoders, (seen, read)))  # (13)
    terms = objective.terms(*fast, torch.tensor(LABELS))
    torch.testing.assert_close(terms, expected, atol=1e-4, rtol=1e-4)
    weights = {
        "global": 1,
        "slot": 0.5,
        "block": 0.5,
        "joint": 0.9,
        "global_id": 0.7,
        "slot_id": 0.3,
        "reconstruction": 0.1,
    }
    total = sum(weight * expected[name] for name, weight in weights.items())  # (14)
    torch.testing.assert_close(objective.total(terms), total, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_padding_changes_no_text_embedding(tiny_siglip, tmp_path):
    model = random_model(tiny.write_clip(tmp_path / "clip"), "edge")
    ids, lengths = model.tokens(TEXTS)
    scrambled = torch.where(torch.arange(77) < lengths[:, None], ids, torch.randint_like(ids, 49408))
    plain, other = (model.head(model.text_features(each, lengths), lengths).outputs() for each in (ids, scrambled))
    torch.testing.assert_close(plain, other)
    # SigLIP's tower always reads one fixed padding; the slots must not, and nor may other texts in the batch matter.
    model = random_model(tiny_siglip, "edge")
    ids, lengths = model.tokens(TEXTS)
    features = model.text_features(ids, lengths)
    cut = features._replace(pooled=features.pooled[:1], tokens=features.tokens[:1, : lengths[0]])
    torch.testing.assert_close(
        model.head(cut, lengths[:1]).outputs()["slots"], model.head(features, lengths).outputs()["slots"][:1]
    )
    assert model.encode_texts(TEXTS[:1]).slots == pytest.approx(model.encode_texts(TEXTS).slots[:1], abs=1e-5)
