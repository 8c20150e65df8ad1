"""The console's paths, each with its methods."""

from cepdb.console.app import connection_pool, create_app


def surface(dsn):
    guarded = create_app(connection_pool(dsn))._app
    return {route.path: {method: {} for method in sorted(getattr(route, "methods", ()))} for route in guarded.routes}
