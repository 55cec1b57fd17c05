"""The starter, the model that needs no training, made with no PyTorch.

Its graphs were traced once, by scripts/ship_starter.py, and are shipped in `data/` without their large weights. Those
are downloaded from their publishers and put back in.
"""

STARTER_NAME = "starter"  # Its name in a manifest, and as a model to ask for.
STARTER_DETECTOR = "facebook/detr-resnet-50"  # Its encoder is STARTER_BACKBONE, in dico_train/settings.py.
