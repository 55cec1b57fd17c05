STARTER_STRENGTH = {"text": [0.0, 1.0], "picture": [0.0, 1.0]}
