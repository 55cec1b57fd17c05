"""Frigate as an input: its person events become sightings, with no decoding or detection of ours.

Frigate's list of events, which `poller.py` reads every few seconds, is the source of truth. MQTT (`subscriber.py`) only
brings the same news sooner, so nothing depends on any one message. docs/frigate.md has the user's view.
"""
