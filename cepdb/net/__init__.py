"""The composite coloured Petri net as plain data, built from rules."""

from cepdb.cdl.vocabulary import ANY_TYPE, canonical_name, overlap
from cepdb.net.build import build
from cepdb.net.model import Arc, Json, Net, Node

__all__ = ["ANY_TYPE", "Arc", "Json", "Net", "Node", "build", "canonical_name", "overlap"]
