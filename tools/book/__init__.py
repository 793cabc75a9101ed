"""`make book`: the executed notebooks and the manual, as a static site."""
