"""The routes for several sites. `answering.py` answers another site's server.

On a server that has sites, the other files' routes stand in front of the plain ones, and add the sites' answers.
"""
