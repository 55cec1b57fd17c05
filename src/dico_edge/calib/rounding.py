"""Rounding weights and activations to INT8: signed, symmetric, zero point 0."""

import numpy as np

TINY = 1e-6


def weight_scales(weight: np.ndarray) -> np.ndarray:
    """One scale for each column of [inputs, outputs].

    Without VNNI, x86's fast kernel adds the products of two neighbouring inputs in 16 bits, and saturates if
    their weights have one sign and sum to over 128. Keeping every such pair under that costs about half a
    bit, and spares the slow exact kernel, which is no faster than FP32.
    """
    pairs = np.abs(weight[0 : len(weight) - 1 : 2] + weight[1::2]).max(axis=0, initial=0)
    return (np.maximum(np.maximum(np.abs(weight).max(axis=0), pairs), TINY) / 127).astype(np.float32)


def to_integers(values: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    return np.clip(np.rint(values / scale), -127, 127)


def rounded(values: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Quantize and dequantize, which gives the values that INT8 can hold."""
    return to_integers(values, scale) * scale


def rounded_to_fp16(values: np.ndarray) -> np.ndarray:
    """Round to FP16, as a recipe's file stores values, so that the file gives the very graph that the gate judged."""
    largest = np.finfo(np.float16).max
    return values.clip(-largest, largest).astype(np.float16).astype(np.float32)


def activation_scale(reach: float) -> float:
    return max(reach, TINY) / 127
