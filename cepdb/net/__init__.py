"""The composite coloured Petri net as plain data, built from rules."""

from cepdb.cdl.vocabulary import canonical_name
from cepdb.net.build import build
from cepdb.net.model import Arc, Json, Net, Node

__all__ = ["Arc", "Json", "Net", "Node", "build", "canonical_name"]
