"""The local page of ``srcl review``. `_server.serve` is the way in."""
