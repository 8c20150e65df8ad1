"""What may change in a surface: a mapping may gain keys, a list may grow at its end, and `required` may only shrink.

A geometry column may also come to declare the SRID that its values always had.
"""


def breaks(old, new, where=""):
    """A sentence for each change that could break a program."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield f"{where}/{key} is gone"
            elif key == "required":
                yield from (f"{where} now requires {name}" for name in new[key] if name not in old[key])
            else:
                yield from breaks(old[key], new[key], f"{where}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        yield from breaks(dict(enumerate(old)), dict(enumerate(new)), where)
    elif old != new and not _gains_srid(old, new):
        yield f"{where} was {old!r} and is {new!r}"


def _gains_srid(old, new):
    return str(old).endswith(" geometry") and new == f"{old}(Geometry,4326)"
