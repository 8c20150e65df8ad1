import os

from cepdb.engine.run import sifting

sifting.forced = os.environ.get("CEPDB_SIEVES")
