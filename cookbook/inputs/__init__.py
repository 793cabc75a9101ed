"""Photos to pixels, text to tokens, and the files that users bring."""
