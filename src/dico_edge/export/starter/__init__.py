"""The built-in models, made with no PyTorch: the starter, which needs no training, and a larger second model.

Their graphs were traced once, and are shipped in `data/` without their large weights. Those are downloaded from their
publishers and put back in.
"""

STARTER_NAME = "starter"  # Its name in a manifest, and as a model to ask for.
SECOND_NAME = "second"  # The model with which a thorough search rescores its first hits.
STARTER_DETECTOR = "facebook/detr-resnet-50"  # Its encoder is STARTER_BACKBONE, in dico_train/settings.py.
