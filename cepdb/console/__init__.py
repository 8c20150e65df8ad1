"""The web console. `app.py` serves the page in `static/`, and lists the endpoints that the other modules hold."""
