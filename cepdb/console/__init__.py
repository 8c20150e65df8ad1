"""The web console. `app.py` serves the page in `static/` and the endpoints of `watching.py` and `authoring.py`."""
