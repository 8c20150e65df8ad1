"""The console's paths, each with its methods."""

from cepdb.console.app import create_app
from cepdb.console.pool import Pool


def surface(dsn):
    guarded = create_app(Pool(dsn))._app
    return {route.path: {method: {} for method in sorted(getattr(route, "methods", ()))} for route in guarded.routes}
