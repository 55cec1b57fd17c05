"""Tiny random models in the forms in which others publish them, and IRRA's forward pass written out by hand."""

import json

import open_clip
import tokenizers
import torch
import transformers
from safetensors.torch import save_file
from torch.nn import functional

MEAN, DEVIATION = [0.3, 0.5, 0.6], [0.2, 0.4, 0.3]


def write_transformers_clip(folder):
    """With its own pixel statistics, and a vocabulary of single letters."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    pieces = [*letters, *(letter + "</w>" for letter in letters), "re", "red</w>", "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    text = {"vocab_size": len(pieces), "bos_token_id": len(pieces) - 2, "eos_token_id": len(pieces) - 1}
    vision = {"image_size": 56, "patch_size": 8}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(text_config=tower | text, vision_config=tower | vision, projection_dim=24)
    transformers.CLIPModel(config).save_pretrained(folder)
    transformers.CLIPTokenizer(vocabulary, [("r", "e"), ("re", "d</w>")]).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": MEAN, "image_std": DEVIATION}))
    return folder


def write_open_siglip(folder, tokenizer_file):
    """SigLIP as open_clip has it: timm's image tower with a pooling head, and a tokenizer from transformers."""
    vision = {"timm_model_name": _without_class_token(), "timm_pool": "map", "timm_proj": "none", "image_size": 64}
    text = {"context_length": 12, "vocab_size": 32, "width": 16, "heads": 2, "layers": 2, "pool_type": "last"}
    text |= {"no_causal_mask": True, "hf_tokenizer_name": "any", "tokenizer_kwargs": {"clean": "canonicalize"}}
    config = {"embed_dim": 32, "custom_text": True, "vision_cfg": vision, "text_cfg": text}
    torch.manual_seed(0)
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(tokenizer_file), pad_token="</s>", eos_token="</s>")
    tokenizer.save_pretrained(folder)
    described = {"model_cfg": config, "preprocess_cfg": {"mean": MEAN, "std": DEVIATION}}
    (folder / "open_clip_config.json").write_text(json.dumps(described))
    save_file(open_clip.CustomTextCLIP(32, vision, text).state_dict(), folder / "open_clip_model.safetensors")
    return folder


def _without_class_token():
    """timm has no tiny ViT that pools as SigLIP does."""
    import timm.models

    def tiny_pooling_vit(pretrained=False, **options):
        shape = {"img_size": 64, "patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 4, "class_token": False}
        return timm.create_model("test_vit", **shape | {"global_pool": "map", "num_classes": 0, "init_values": None})

    if not timm.is_model("tiny_pooling_vit"):
        timm.models.register_model(tiny_pooling_vit)
    return "tiny_pooling_vit"


def irra_weights(patches=192, patch=16):
    """Named as IRRA names them, with two heads in the image tower and one in the text's."""
    shapes = {
        "visual.conv1.weight": (128, 3, patch, patch),
        "visual.class_embedding": (128,),
        "visual.positional_embedding": (patches + 1, 128),
        "visual.proj": (128, 32),
        "token_embedding.weight": (49408, 64),
        "positional_embedding": (77, 64),
        "text_projection": (64, 32),
    }
    norms = {"visual.ln_pre": 128, "visual.ln_post": 128, "ln_final": 64}
    for tower, width, layers in (("visual.", 128, 2), ("", 64, 1)):
        for block in (f"{tower}transformer.resblocks.{layer}." for layer in range(layers)):
            norms |= {block + "ln_1": width, block + "ln_2": width}
            linears = {"attn.in_proj_": (3, 1), "attn.out_proj.": (1, 1), "mlp.c_fc.": (4, 1), "mlp.c_proj.": (1, 4)}
            for name, (rows, columns) in linears.items():
                shapes |= {
                    f"{block}{name}weight": (rows * width, columns * width),
                    f"{block}{name}bias": (rows * width,),
                }
    torch.manual_seed(0)
    weights = {name: 0.08 * torch.randn(shape) for name, shape in shapes.items()}
    for name, width in norms.items():
        weights |= {f"{name}.weight": 1 + 0.1 * torch.randn(width), f"{name}.bias": 0.1 * torch.randn(width)}
    training = ("classifier.weight", "cross_attn.in_proj_weight", "ln_post.weight", "mlm_head.fc.weight")
    return {f"base_model.{name}": value for name, value in weights.items()} | {name: torch.ones(3) for name in training}


class Irra:
    def __init__(self, weights, stride=16):
        self.weights = {name.partition("base_model.")[2]: value.float() for name, value in weights.items()}
        self.stride = stride

    def _pair(self, name):
        return self.weights[name + "weight"], self.weights[name + "bias"]

    def _norm(self, values, name):
        return functional.layer_norm(values, values.shape[-1:], *self._pair(name + "."))

    def _blocks(self, values, tower, causal):
        for block in sorted(
            name[:-9] for name in self.weights if name.startswith(tower) and name.endswith("ln_1.bias")
        ):
            joined = functional.linear(self._norm(values, block + "ln_1"), *self._pair(block + "attn.in_proj_"))
            query, key, value = (part.unflatten(2, (-1, 64)).transpose(1, 2) for part in joined.chunk(3, dim=2))
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
            values = values + functional.linear(mixed.transpose(1, 2).flatten(2), *self._pair(block + "attn.out_proj."))
            hidden = functional.linear(self._norm(values, block + "ln_2"), *self._pair(block + "mlp.c_fc."))
            values = values + functional.linear(hidden * (1.702 * hidden).sigmoid(), *self._pair(block + "mlp.c_proj."))
        return values

    def images(self, pixels):
        mean, deviation = torch.tensor([[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]])
        standard = ((torch.from_numpy(pixels) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        patches = functional.conv2d(standard, self.weights["visual.conv1.weight"], stride=self.stride).flatten(2).mT
        tokens = torch.cat([self.weights["visual.class_embedding"].expand(len(patches), 1, -1), patches], dim=1)
        tokens = self._norm(tokens + self.weights["visual.positional_embedding"], "visual.ln_pre")
        tokens = self._norm(self._blocks(tokens, "visual.transformer", False), "visual.ln_post")
        return tokens[:, 0] @ self.weights["visual.proj"]

    def texts(self, texts):
        ids = open_clip.tokenize(texts)
        tokens = self.weights["token_embedding.weight"][ids] + self.weights["positional_embedding"]
        tokens = self._norm(self._blocks(tokens, "transformer", True), "ln_final")
        return tokens[torch.arange(len(ids)), ids.argmax(dim=1)] @ self.weights["text_projection"]
