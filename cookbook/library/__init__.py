"""`Library`, the public face of photo search. Each method imports its work when it is called."""

from cookbook.library.main import Library as Library
