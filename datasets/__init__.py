"""The bundled tables, installed as ``hdstats._data``."""
