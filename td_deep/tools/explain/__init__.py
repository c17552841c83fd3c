"""`td-deep explain`: why a run blew up, where, until when it could be saved, and by what. See `api.py`."""
