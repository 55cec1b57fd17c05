"""Each library's tokenizer in the `tokenizers` format, which runs without PyTorch."""

import json
import string
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import normalizers, pre_tokenizers, processors

from dico_edge.base.errors import DicoError
from dico_edge.dico_train.backbones.base import downloading
from dico_edge.dico_train.backbones.repository import ModelFiles, Unsupported
from dico_edge.runtime.tokenizer import Tokenizer

_SAMPLES = ["A woman's off-white coat,  with 2 bags.", "red"]


def _canonical() -> list[Any]:
    """SigLIP's cleaning: lower case, no punctuation, and single spaces."""
    punctuation = tokenizers.Regex("[" + "".join("\\" + mark for mark in string.punctuation) + "]")
    return [normalizers.Replace("_", " "), normalizers.Replace(punctuation, ""), normalizers.Lowercase(), *_spaces()]


def _spaces() -> list[Any]:
    return [normalizers.Replace(tokenizers.Regex(r"\s+"), " "), normalizers.Strip()]


def _from_clips_merges(original: Any) -> str:
    merges = sorted(original.bpe_ranks, key=original.bpe_ranks.get)
    made = tokenizers.Tokenizer(tokenizers.models.BPE(original.encoder, merges, end_of_word_suffix="</w>"))
    straight = [normalizers.Replace("\u2019", "'"), normalizers.Replace(tokenizers.Regex("[\u201c\u201d]"), '"')]
    cleaning = _cleaning_of(original) if original.clean_fn("A.") != "a." else [normalizers.Lowercase()]
    made.normalizer = normalizers.Sequence([normalizers.NFC(), *straight, *cleaning])
    pieces = pre_tokenizers.Split(tokenizers.Regex(original.pat.pattern), "removed", invert=True)
    made.pre_tokenizer = pre_tokenizers.Sequence([pieces, pre_tokenizers.ByteLevel(False, use_regex=False)])
    markers = [("<s>", original.sot_token_id), ("</s>", original.eot_token_id)]
    made.post_processor = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=markers)
    return made.to_str()


def _cleaning_of(original: Any) -> list[Any]:
    return {"a": _canonical(), "a.": [normalizers.Lowercase(), *_spaces()]}.get(original.clean_fn("A."), _spaces())


def portable_tokenizer(original: Any, name: str = "This model") -> Tokenizer:
    """Convert an open_clip tokenizer."""
    if hasattr(original, "bpe_ranks"):
        tokenizer = Tokenizer(_from_clips_merges(original), original.context_length, 0)
    elif backend := getattr(getattr(original, "tokenizer", None), "backend_tokenizer", None):
        made = tokenizers.Tokenizer.from_str(backend.to_str())
        steps = [*_cleaning_of(original), made.normalizer]
        made.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        tokenizer = Tokenizer(made.to_str(), original.context_length, original.tokenizer.pad_token_id or 0)
    else:
        raise Unsupported(name, f"its tokenizer, a {type(original).__name__}, cannot be written as a tokenizer.json")
    if tokenizer(_SAMPLES)["ids"].tolist() != original(_SAMPLES).tolist():
        raise Unsupported(name, "its tokenizer marks or pads a text in a way that a tokenizer.json cannot")
    return tokenizer


def _from_sentencepiece(path: Path) -> str:
    """Convert a SentencePiece model, the only form in which transformers saves the first SigLIP's tokenizer."""
    from google.protobuf.message import DecodeError
    from transformers.convert_slow_tokenizer import import_protobuf

    try:
        model = import_protobuf().ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        raise DicoError(f"{path} is damaged: {error}") from error
    pieces, unknown = [(each.piece, each.score) for each in model.pieces], model.trainer_spec.unk_id
    made = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unknown))
    folding = model.normalizer_spec.precompiled_charsmap
    made.normalizer = normalizers.Sequence(_canonical() + ([normalizers.Precompiled(folding)] if folding else []))
    made.pre_tokenizer = pre_tokenizers.Metaspace()
    made.add_special_tokens(["</s>"])
    made.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", made.token_to_id("</s>"))])
    return made.to_str()


def _definition(source: ModelFiles) -> str:
    if path := source.file("tokenizer.json"):
        return path.read_text("utf-8")
    if path := source.file("spiece.model"):
        return _from_sentencepiece(path)
    if source.file("vocab.json") and source.file("merges.txt"):
        from transformers import CLIPTokenizer

        return CLIPTokenizer.from_pretrained(source.name).backend_tokenizer.to_str()
    wanted = "tokenizer.json, spiece.model, or vocab.json with merges.txt"
    raise Unsupported(source.name, f"it has no tokenizer ({wanted})", "Save the model's processor beside it.")


def transformers_tokenizer(source: ModelFiles, text_config: Any, *, lower_case: bool) -> Tokenizer:
    """Load a transformers model's tokenizer. `lower_case` is the default, for a model that does not say."""
    options = source.settings("tokenizer_config.json")
    with downloading(source.name):
        definition = _definition(source)
    Tokenizer(definition, text_config.max_position_embeddings, 0)  # Names a damaged file.
    content = json.loads(definition)
    special = {token["content"]: token["id"] for token in content["added_tokens"]}
    if (
        size := max([len(content["model"]["vocab"]), *(each + 1 for each in special.values())])
    ) > text_config.vocab_size:
        cause = f"The tokenizer of {source.name} has {size:,} tokens, and its model only {text_config.vocab_size:,}"
        raise DicoError(cause, "Save the model's own processor beside it.")
    # SigLIP 2 was trained on lower case, which its tokenizer.json leaves to the caller.
    if options.get("do_lower_case", lower_case) and '"Lowercase"' not in json.dumps(content["normalizer"]):
        steps = [{"type": "Lowercase"}, *filter(None, [content["normalizer"]])]
        definition = json.dumps(
            content | {"normalizer": {"type": "Sequence", "normalizers": steps}}, ensure_ascii=False
        )
    # SigLIP pads with its end marker. SigLIP 2, whose end marker is <eos>, has a padding token.
    usual = special.get("<pad>" if "<eos>" in special else "</s>", 0)
    return Tokenizer(definition, text_config.max_position_embeddings, special.get(str(options.get("pad_token")), usual))
